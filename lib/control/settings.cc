#include "control/settings.h"

#include <net/if.h>

#include <absl/strings/ascii.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/status.h"
#include "control/rate_limits.h"
#include "devices/block/kind.h"
#include "devices/hotplug/memory_plug.h"
#include "devices/metadata/link.h"
#include "devices/net/card.h"

namespace kvmcore::control {
namespace {

constexpr size_t kMaxOfAKind = 32;
// Firecracker's.
constexpr auto kDefaultBootArgs =
    "reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd "
    "swiotlb=noforce";

std::string Id(Fields& fields, const char* key) {
  std::string id = fields.Text(key).value_or("");
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (id.empty() || id.size() > 64 || !std::ranges::all_of(id, allowed)) {
    fields.Fail(key, "expected 1 to 64 letters, digits and underscores");
  }
  return id;
}

// Replaces the device of that id, or adds one.
template <typename Device>
void Put(Fields& fields, const char* key, const Device& device, std::vector<Device>& devices) {
  const auto found = std::ranges::find(devices, device.id, &Device::id);
  if (found != devices.end()) {
    *found = device;
  } else if (devices.size() < kMaxOfAKind) {
    devices.push_back(device);
  } else {
    fields.Fail(key, fmt::format("there are {} of these already", kMaxOfAKind));
  }
}

// A mistake shows where it is made, and not only when the machine starts.
std::string ReadablePath(Fields& fields, const char* key) {
  const std::string path = fields.Path(key).value_or("");
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    fields.Fail(key, Quote(path) + " is a directory");
  if (!path.empty() && access(path.c_str(), R_OK) != 0) {
    fields.Fail(key, std::string(ErrnoError("cannot read {}", Quote(path)).message()));
  }
  return path;
}

void CheckIsTheOnlyRoot(Fields& fields, const char* key, const std::string& id,
                        const Settings& settings) {
  const std::string root = settings.root_id();
  if (!root.empty() && root != id) fields.Fail(key, Quote(root) + " is the root already");
}

void ChangeCpuTemplate(Fields& fields, Settings& settings) {
  const std::string_view name =
      fields.Word("cpu_template", {"None", "C3", "T2", "T2S", "T2CL", "T2A", "V1N1"});
  if (name.empty()) return;
  const auto modifiers =
      name == "None" ? std::vector<CpuModifier>() : arch::StaticCpuTemplate(name);
  if (!modifiers.ok()) fields.Fail("cpu_template", std::string(modifiers.status().message()));
  settings.machine.cpu_modifiers = modifiers.value_or(std::vector<CpuModifier>());
  settings.cpu_template = name == "None" ? "" : name;
}

}  // namespace

std::string Settings::root_id() const {
  const auto root =
      std::ranges::find_if(drives, [](const auto& drive) { return drive.second.is_root; });
  return root != drives.end() ? root->first : root_pmem;
}

std::string Settings::RootParameters() const {
  const auto parameters = [](const std::string& device, bool read_only) {
    return fmt::format(" root={} {} ", device, read_only ? "ro" : "rw");
  };
  const auto file = std::ranges::find(machine.pmem, root_pmem, &PmemConfig::id);
  if (!root_pmem.empty() && file != machine.pmem.end()) {
    return parameters(fmt::format("/dev/pmem{}", file - machine.pmem.begin()), file->read_only);
  }
  const auto drive = drives.find(root_id());
  if (drive == drives.end() || machine.disks.empty()) return "";
  const std::optional<std::string>& partuuid = drive->second.partuuid;
  return parameters(partuuid ? "PARTUUID=" + *partuuid : "/dev/vda", machine.disks[0].read_only);
}

absl::StatusOr<MachineConfig> Settings::ToBoot() const {
  MachineConfig config = machine;
  std::string cmdline = machine.cmdline.value_or(kDefaultBootArgs);
  // What follows `--` is for init.
  cmdline.insert(std::min(fmt::format(" {} ", cmdline).find(" -- "), cmdline.size()),
                 RootParameters());
  config.cmdline = cmdline;
  config.track_dirty_pages |= track_dirty_pages;
  RETURN_IF_ERROR(AddOwnOptionsToDisks(config));
  return config;
}

absl::Status Settings::AddOwnOptionsToDisks(MachineConfig& config) const {
  for (const DiskConfig& own : own_drives) {
    const auto disk = std::ranges::find(config.disks, own.id, &DiskConfig::id);
    if (disk == config.disks.end()) {
      return InvalidArgument("kvmcore.drives: there is no drive {}", Quote(own.id));
    }
    RETURN_IF_ERROR(block::Kind().Rebind(own, *disk));
  }
  return absl::OkStatus();
}

void SetBootSource(Fields& fields, Settings& settings) {
  fields.Require({"kernel_image_path"});
  settings.machine.kernel = ReadablePath(fields, "kernel_image_path");
  settings.machine.initrd = ReadablePath(fields, "initrd_path");
  settings.machine.cmdline = fields.Text("boot_args");
}

void SetMachine(Fields& fields, Settings& settings) {
  fields.Require({"vcpu_count", "mem_size_mib"});
  settings.track_dirty_pages = false;
  settings.machine.page_size = PageSize::kBase;
  settings.machine.smt = false;
  ChangeMachine(fields, settings);
}

void ChangeMachine(Fields& fields, Settings& settings) {
  MachineConfig& machine = settings.machine;
  machine.vcpus = fields.Number("vcpu_count", 1, kMaxVcpus).value_or(machine.vcpus);
  if (const auto size = fields.Number("mem_size_mib", kMinMemory / 1_MiB, kMaxMebibytes))
    machine.memory = *size * 1_MiB;
  if (const auto pages = fields.Choice("huge_pages", kPageSizes))
    machine.page_size = static_cast<PageSize>(*pages);
  settings.track_dirty_pages =
      fields.Flag("track_dirty_pages").value_or(settings.track_dirty_pages);
  if (machine.balloon && machine.balloon->target > machine.memory)
    fields.Fail("mem_size_mib", "this is less than the balloon");
  if (machine.page_size == PageSize::kHuge && machine.memory % 2_MiB != 0)
    fields.Fail("mem_size_mib", "this is not whole huge pages");
  machine.smt = fields.Flag("smt").value_or(machine.smt);
  if (machine.smt && arch::Name() != "x86_64") fields.Fail("smt", "only x86-64 has this");
  if (machine.smt && machine.vcpus > 1 && machine.vcpus % 2 != 0)
    fields.Fail("vcpu_count", "with smt, this is 1 or an even number");
  ChangeCpuTemplate(fields, settings);
}

void SetDrive(Fields& fields, Settings& settings) {
  fields.Require({"drive_id", "is_root_device"});
  const DiskConfig disk = {.path = ReadablePath(fields, "path_on_host"),
                           .read_only = fields.Flag("is_read_only").value_or(false),
                           .id = Id(fields, "drive_id"),
                           .vhost_user = fields.Path("socket").value_or(""),
                           .rate_limit = ReadRateLimit(fields, "rate_limiter")};
  if (disk.path.empty() == disk.vhost_user.empty())
    fields.Fail("path_on_host", "give either this or socket");
  const Settings::Drive drive = {.is_root = fields.Flag("is_root_device").value_or(false),
                                 .partuuid = fields.Text("partuuid"),
                                 .cache_type = fields.Choice("cache_type", kCacheTypes).value_or(0),
                                 .io_engine = fields.Choice("io_engine", kIoEngines).value_or(0)};
  const auto is_in_uuid = [](char c) { return absl::ascii_isxdigit(c) || c == '-'; };
  if (drive.partuuid &&
      (drive.partuuid->empty() || !std::ranges::all_of(*drive.partuuid, is_in_uuid))) {
    fields.Fail("partuuid", "expected hexadecimal digits and hyphens");
  }
  if (drive.is_root) CheckIsTheOnlyRoot(fields, "is_root_device", disk.id, settings);
  settings.drives[disk.id] = drive;
  Put(fields, "drive_id", disk, settings.machine.disks);
  std::vector<DiskConfig>& disks = settings.machine.disks;
  const auto root = std::ranges::find(disks, disk.id, &DiskConfig::id);
  if (drive.is_root && root != disks.end()) std::rotate(disks.begin(), root, root + 1);
}

void SetNetwork(Fields& fields, Settings& settings) {
  fields.Require({"iface_id", "host_dev_name"});
  NetworkConfig network = {
      .backend = TapNetwork{fields.Path("host_dev_name").value_or("")},
      .id = Id(fields, "iface_id"),
      .receive_limit = ReadRateLimit(fields, "rx_rate_limiter"),
      .send_limit = ReadRateLimit(fields, "tx_rate_limiter"),
      .mtu = static_cast<uint16_t>(fields.Number("mtu", net::kMinMtu, UINT16_MAX).value_or(0))};
  if (const std::optional<std::string> text = fields.Text("guest_mac")) {
    const absl::StatusOr<MacAddress> mac = ParseMacAddress(*text);
    if (!mac.ok()) fields.Fail("guest_mac", std::string(mac.status().message()));
    network.mac = mac.value_or(MacAddress());
  }
  if (std::get<TapNetwork>(network.backend).name.size() >= IFNAMSIZ)
    fields.Fail("host_dev_name", "a name has at most 15 bytes");
  for (const NetworkConfig& other : settings.machine.networks) {
    if (other.id == network.id) network.metadata = other.metadata;
    if (other.id != network.id && other.mac && other.mac == network.mac)
      fields.Fail("guest_mac", Quote(other.id) + " has it already");
  }
  Put(fields, "iface_id", network, settings.machine.networks);
}

void SetMetadataService(Fields& fields, Settings& settings) {
  const MetadataService service = {
      .address = fields.Text("ipv4_address").value_or(MetadataService().address),
      .needs_token = fields.Word("version", {"V1", "V2"}) == "V2",
      .ignores_accept = fields.Flag("imds_compat").value_or(false)};
  const absl::Status sound = metadata::ParseServiceAddress(service.address).status();
  if (!sound.ok()) fields.Fail("ipv4_address", std::string(sound.message()));

  std::vector<NetworkConfig>& cards = settings.machine.networks;
  for (NetworkConfig& card : cards) card.metadata.reset();
  const std::vector<std::string> ids = fields.ListOfTexts("network_interfaces");
  if (ids.empty()) fields.Fail("network_interfaces", "name at least one");
  for (const std::string& id : ids) {
    const auto card = std::ranges::find(cards, id, &NetworkConfig::id);
    if (card == cards.end())
      fields.Fail("network_interfaces", "there is no " + Quote(id.substr(0, 64)));
    if (card != cards.end()) card->metadata = service;
  }
}

void SetPmem(Fields& fields, Settings& settings) {
  fields.Require({"id", "path_on_host"});
  const PmemConfig file = {.path = ReadablePath(fields, "path_on_host"),
                           .read_only = fields.Flag("read_only").value_or(false),
                           .id = Id(fields, "id"),
                           .rate_limit = ReadRateLimit(fields, "rate_limiter")};
  if (settings.root_pmem == file.id) settings.root_pmem.clear();
  if (fields.Flag("root_device").value_or(false)) {
    CheckIsTheOnlyRoot(fields, "root_device", file.id, settings);
    settings.root_pmem = file.id;
  }
  Put(fields, "id", file, settings.machine.pmem);
}

void SetVsock(Fields& fields, Settings& settings) {
  fields.Require({"guest_cid", "uds_path"});
  fields.Text("vsock_id");  // Means nothing in Firecracker either.
  settings.machine.vsock = {
      fields.Path("uds_path").value_or(""),
      static_cast<uint32_t>(fields.Number("guest_cid", 3, UINT32_MAX - 1).value_or(3))};
}

void SetEntropy(Fields& fields, Settings& settings) {
  settings.machine.entropy = true;
  settings.machine.entropy_limit = ReadRateLimit(fields, "rate_limiter");
}

void SetBalloon(Fields& fields, Settings& settings) {
  fields.Require({"amount_mib", "deflate_on_oom"});

  settings.machine.balloon = {
      .target = fields.Number("amount_mib", 0, settings.machine.memory / 1_MiB).value_or(0) * 1_MiB,
      .deflate_on_oom = fields.Flag("deflate_on_oom").value_or(false),
      .free_page_reporting = fields.Flag("free_page_reporting").value_or(false),
      .stats_interval = std::chrono::seconds(
          fields.Number("stats_polling_interval_s", 0, UINT16_MAX).value_or(0)),
      .free_page_hinting = fields.Flag("free_page_hinting").value_or(false)};
}

void SetHotplug(Fields& fields, Settings& settings) {
  fields.Require({"total_size_mib"});
  const auto size = [&](const char* key) {
    return fields.Number(key, 2, kMaxMebibytes).value_or(0) * 1_MiB;
  };
  const HotplugConfig hotplug = {.size = size("total_size_mib"),
                                 .block_size = std::max(size("block_size_mib"), 2_MiB),
                                 .slot_size = size("slot_size_mib")};
  const absl::Status sound = ResolveHotplug(hotplug, GuestMemoryOptions().max_slots).status();
  if (!sound.ok()) fields.Fail("total_size_mib", std::string(sound.message()));
  settings.machine.hotplug = hotplug;
}

void SetOwnOptions(Fields& fields, Settings& settings) {
  MachineConfig& machine = settings.machine;
  const auto limit = fields.Number("memory_limit_mib", kMinMemoryLimit / 1_MiB, kMaxMebibytes);
  machine.memory_limit = limit ? std::optional(*limit * 1_MiB) : std::nullopt;
  machine.swap_directory = fields.Path("swap_dir").value_or(MachineConfig().swap_directory);
  machine.its = static_cast<ItsKind>(fields.Choice("its", {"kernel", "user"}).value_or(0));

  // A request that names no drive keeps the list, or a guest would write to its base.
  std::vector<Fields> drives = fields.Objects("drives");
  if (!drives.empty()) settings.own_drives.clear();
  for (Fields& drive : drives) {
    drive.Require({"drive_id"});
    const DiskConfig own = {
        .path = {},
        .id = Id(drive, "drive_id"),
        .overlay = drive.Flag("overlay").value_or(false),
        .overlay_path = drive.Path("overlay_path").value_or(""),
        .format = static_cast<DiskFormat>(drive.Choice("format", kDiskFormats).value_or(0)),
        .backing_files = drive.Flag("backing_files").value_or(false)};
    Put(drive, "drive_id", own, settings.own_drives);
    fields.Check(drive.Finish());
  }
}

}  // namespace kvmcore::control
