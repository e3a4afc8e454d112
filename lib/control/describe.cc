#include "control/describe.h"

#include <chrono>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "control/api_version.h"
#include "control/rate_limits.h"

namespace kvmcore::control {
namespace {

using nlohmann::json;

// File names need not be UTF-8.
std::string Dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

template <typename T>
json OrNull(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

json MachineJson(const Settings& settings) {
  const MachineConfig& machine = settings.machine;
  json described = {{"vcpu_count", machine.vcpus},
                    {"mem_size_mib", machine.memory / 1_MiB},
                    {"smt", machine.smt},
                    {"track_dirty_pages", settings.track_dirty_pages},
                    {"huge_pages", kPageSizes.begin()[static_cast<size_t>(machine.page_size)]}};
  if (!settings.cpu_template.empty()) described["cpu_template"] = settings.cpu_template;
  return described;
}

json BalloonJson(const BalloonConfig& balloon) {
  return {{"amount_mib", balloon.target / 1_MiB},
          {"deflate_on_oom", balloon.deflate_on_oom},
          {"stats_polling_interval_s", balloon.stats_interval.count()},
          {"free_page_hinting", balloon.free_page_hinting},
          {"free_page_reporting", balloon.free_page_reporting}};
}

json HotplugJson(const HotplugConfig& hotplug) {
  json sizes = {{"total_size_mib", hotplug.size / 1_MiB}};
  if (hotplug.block_size != 0) sizes["block_size_mib"] = hotplug.block_size / 1_MiB;
  if (hotplug.slot_size != 0) sizes["slot_size_mib"] = hotplug.slot_size / 1_MiB;
  return sizes;
}

json DriveJson(const DiskConfig& disk, const Settings::Drive& drive) {
  return {{"drive_id", disk.id},
          {"path_on_host", disk.vhost_user.empty() ? json(disk.path.native()) : json()},
          {"socket", disk.vhost_user.empty() ? json() : json(disk.vhost_user.native())},
          {"rate_limiter", RateLimitJson(disk.rate_limit)},
          {"is_read_only", disk.read_only},
          {"is_root_device", drive.is_root},
          {"partuuid", OrNull(drive.partuuid)},
          {"cache_type", kCacheTypes.begin()[drive.cache_type]},
          {"io_engine", kIoEngines.begin()[drive.io_engine]}};
}

// A disk may also have them from a flag or a snapshot.
std::vector<DiskConfig> DrivesWithOwnOptions(const Settings& settings) {
  std::vector<DiskConfig> drives = settings.own_drives;
  for (const DiskConfig& disk : settings.machine.disks) {
    if (!disk.overlay && !disk.backing_files && disk.format == DiskFormat::kDetect) continue;
    std::erase_if(drives, [&](const DiskConfig& listed) { return listed.id == disk.id; });
    drives.push_back(disk);
  }
  return drives;
}

json OwnDriveJson(const DiskConfig& disk) {
  json drive = {{"drive_id", disk.id},
                {"overlay", disk.overlay},
                {"format", kDiskFormats.begin()[static_cast<size_t>(disk.format)]},
                {"backing_files", disk.backing_files}};
  if (!disk.overlay_path.empty()) drive["overlay_path"] = disk.overlay_path.native();
  return drive;
}

json NetworkJson(const NetworkConfig& network) {
  const auto* tap = std::get_if<TapNetwork>(&network.backend);
  json card = {{"iface_id", network.id},
               {"host_dev_name", tap ? tap->name : ""},
               {"guest_mac", nullptr},
               {"rx_rate_limiter", RateLimitJson(network.receive_limit)},
               {"tx_rate_limiter", RateLimitJson(network.send_limit)}};
  if (network.mtu != 0) card["mtu"] = network.mtu;
  if (network.mac) {
    const MacAddress& mac = *network.mac;
    card["guest_mac"] = fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1],
                                    mac[2], mac[3], mac[4], mac[5]);
  }
  return card;
}

json MetadataJson(const std::vector<NetworkConfig>& cards) {
  json service;
  for (const NetworkConfig& card : cards) {
    if (!card.metadata) continue;
    service["network_interfaces"].push_back(card.id);
    service["version"] = card.metadata->needs_token ? "V2" : "V1";
    service["ipv4_address"] = card.metadata->address;
    service["imds_compat"] = card.metadata->ignores_accept;
  }
  return service;
}

json PmemJson(const Settings& settings) {
  json files = json::array();
  for (const PmemConfig& file : settings.machine.pmem) {
    files.push_back({{"id", file.id},
                     {"path_on_host", file.path.native()},
                     {"read_only", file.read_only},
                     {"root_device", file.id == settings.root_pmem},
                     {"rate_limiter", RateLimitJson(file.rate_limit)}});
  }
  return files;
}

json PagerJson(const PagerStats& pager) {
  return {{"resident_bytes", pager.resident_bytes},
          {"faults", pager.faults},
          {"merged_faults", pager.merged_faults},
          {"fault_latency_log2_us", pager.fault_latency},
          {"loaded", pager.loaded},
          {"zero_filled", pager.zero_filled},
          {"second_chances", pager.second_chances},
          {"read_ahead", pager.read_ahead},
          {"read_ahead_used", pager.read_ahead_used},
          {"read_ahead_wasted", pager.read_ahead_wasted},
          {"evicted", pager.evicted},
          {"evicted_zeros", pager.evicted_zeros},
          {"evicted_clean", pager.evicted_clean},
          {"swapped_bytes", pager.swapped_bytes},
          {"stalled_us", pager.stalled_microseconds}};
}

}  // namespace

std::string DescribeFault(const absl::Status& error) {
  return Dump({{"fault_message", std::string(error.message())}});
}

std::string DescribeInstance(const std::string& id, MachineState state) {
  constexpr std::array kStates = {"Not started", "Running", "Paused", "Paused"};
  return Dump({{"id", id},
               {"state", kStates[static_cast<size_t>(state)]},
               {"vmm_version", kApiVersion},
               {"app_name", "kvmcore"}});
}

std::string DescribeVersion() {
  return Dump({{"firecracker_version", kApiVersion}, {"kvmcore_version", KVMCORE_VERSION}});
}

std::string DescribeHandover(const Handover& handover) {
  json files = json::array();
  for (size_t image = 0; image < handover.images.size(); ++image) {
    for (const Handover::File& file : handover.images[image]) {
      files.push_back({{"image", image}, {"path", file.path.native()}});
    }
  }
  return Dump({{"files", files}});
}

std::string DescribeMigration(const MigrationStatus& status) {
  constexpr std::array kStages = {"none",      "checking",    "copying", "handing-over",
                                  "post-copy", "interrupted", "done",    "failed"};
  return Dump({{"stage", kStages.at(static_cast<size_t>(status.stage))},
               {"incoming", status.is_incoming},
               {"handed_over", status.is_handed_over},
               {"post_copy", status.uses_post_copy},
               {"rounds", status.rounds},
               {"moved_bytes", status.moved_bytes},
               {"left_bytes", status.left_bytes},
               {"cpu_percent", status.cpu_percent},
               {"pause_us", status.pause.count()}});
}

std::string DescribeSettings(const Settings& settings) {
  const MachineConfig& machine = settings.machine;
  json all = {
      {"boot-source",
       {{"kernel_image_path", machine.kernel.native()},
        {"initrd_path", machine.initrd.empty() ? json() : json(machine.initrd.native())},
        {"boot_args", OrNull(machine.cmdline)}}},
      {"machine-config", MachineJson(settings)},
      {"drives", json::array()},
      {"network-interfaces", json::array()},
      {"vsock", nullptr},
      {"entropy",
       machine.entropy ? json{{"rate_limiter", RateLimitJson(machine.entropy_limit)}} : json()},
      {"mmds-config", MetadataJson(machine.networks)},
      {"pmem", PmemJson(settings)},
      {"balloon", machine.balloon ? BalloonJson(*machine.balloon) : json()},
      {"memory-hotplug", machine.hotplug ? HotplugJson(*machine.hotplug) : json()},
      {"kvmcore",
       {{"memory_limit_mib", machine.memory_limit ? json(*machine.memory_limit / 1_MiB) : json()},
        {"swap_dir", machine.swap_directory.native()},
        {"its", machine.its == ItsKind::kUser ? "user" : "kernel"}}}};
  for (const DiskConfig& own : DrivesWithOwnOptions(settings)) {
    all["kvmcore"]["drives"].push_back(OwnDriveJson(own));
  }
  for (const DiskConfig& disk : machine.disks) {
    const auto drive = settings.drives.find(disk.id);
    all["drives"].push_back(
        DriveJson(disk, drive == settings.drives.end() ? Settings::Drive() : drive->second));
  }
  for (const NetworkConfig& network : machine.networks)
    all["network-interfaces"].push_back(NetworkJson(network));
  if (machine.vsock && !machine.vsock->socket.empty())
    all["vsock"] = {{"guest_cid", machine.vsock->guest_cid},
                    {"uds_path", machine.vsock->socket.native()}};
  return Dump(all);
}

std::string DescribeMachine(const Settings& settings) { return Dump(MachineJson(settings)); }
std::string DescribeBalloon(const BalloonConfig& balloon) { return Dump(BalloonJson(balloon)); }

std::string DescribeBalloonStats(const BalloonStatus& status) {
  constexpr std::array kByTag = {"swap_in",          "swap_out",    "major_faults",
                                 "minor_faults",     "free_memory", "total_memory",
                                 "available_memory", "disk_caches", "hugetlb_allocations",
                                 "hugetlb_failures", "oom_kill",    "alloc_stall",
                                 "async_scan",       "direct_scan", "async_reclaim",
                                 "direct_reclaim"};
  json stats = {{"target_pages", status.target / kFrameSize},
                {"actual_pages", status.actual / kFrameSize},
                {"target_mib", status.target / 1_MiB},
                {"actual_mib", status.actual / 1_MiB}};
  for (const auto& [tag, value] : status.guest_stats) {
    if (tag < kByTag.size()) stats[kByTag[tag]] = value;
  }
  return Dump(stats);
}

std::string DescribeHinting(const BalloonStatus& status) {
  return Dump(
      {{"host_cmd", status.hosts_hint_command}, {"guest_cmd", OrNull(status.guests_hint_command)}});
}

std::string DescribeHotplug(const HotplugConfig& config, const HotplugStatus& status) {
  json sizes = HotplugJson(config);
  sizes["plugged_size_mib"] = status.plugged / 1_MiB;
  sizes["requested_size_mib"] = status.requested / 1_MiB;
  return Dump(sizes);
}

std::string DescribeStats(const MachineStats& stats, std::optional<uint64_t> memory_limit,
                          const ProcessMemory::Usage& process) {
  json all = {{"memslots",
               {{"count", stats.slots},
                {"bytes", stats.slot_bytes},
                {"generation", stats.slot_generation}}},
              {"kvm", {{"vm", stats.kvm_vm}, {"vcpus", stats.kvm_vcpus}}}};
  all["process"] = {{"resident_bytes", process.resident_bytes},
                    {"shared_bytes", process.shared_bytes}};
  if (stats.pager) all["pager"] = PagerJson(*stats.pager);
  for (const auto& [id, disk] : stats.disks) {
    all["disks"][id] = {{"errors", disk.errors}, {"stalls", disk.stalls}};
  }
  for (const auto& [name, device] : stats.devices) {
    all["devices"][name] = {{"requests", device.requests},
                            {"bytes_from_guest", device.bytes_from_guest},
                            {"bytes_to_guest", device.bytes_to_guest},
                            {"interrupts", device.interrupts}};
  }
  all["saves"] = {{"latest_pause_us", stats.latest_pause.count()}};
  if (memory_limit) all["pager"]["limit_bytes"] = *memory_limit;
  if (const std::optional<ItsStats>& its = stats.its) {
    all["its"] = {{"hits", its->hits},         {"misses", its->misses},
                  {"drops", its->drops},       {"invalidations", its->invalidations},
                  {"commands", its->commands}, {"command_errors", its->command_errors},
                  {"pauses", stats.its_pauses}};
  }
  return Dump(all);
}

}  // namespace kvmcore::control
