#include "control/settings.h"

#include <net/if.h>

#include <absl/strings/ascii.h>

#include "base/file.h"
#include "base/status.h"
#include "devices/block/kind.h"
#include "devices/hotplug/memory_plug.h"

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

}  // namespace

absl::StatusOr<MachineConfig> Settings::ToBoot() const {
  MachineConfig config = machine;
  std::string cmdline = machine.cmdline.value_or(kDefaultBootArgs);
  if (!config.disks.empty() && drives.contains(config.disks[0].id) &&
      drives.at(config.disks[0].id).is_root) {
    const std::optional<std::string>& partuuid = drives.at(config.disks[0].id).partuuid;
    // What follows `--` is for init.
    cmdline.insert(std::min(fmt::format(" {} ", cmdline).find(" -- "), cmdline.size()),
                   fmt::format(" root={} {} ", partuuid ? "PARTUUID=" + *partuuid : "/dev/vda",
                               config.disks[0].read_only ? "ro" : "rw"));
  }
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
  fields.Refuse("smt");
  fields.Choice("cpu_template", {"None"});
}

void SetDrive(Fields& fields, Settings& settings) {
  fields.Refuse("socket");
  fields.Refuse("rate_limiter");
  fields.Require({"drive_id", "is_root_device", "path_on_host"});
  const DiskConfig disk = {.path = ReadablePath(fields, "path_on_host"),
                           .read_only = fields.Flag("is_read_only").value_or(false),
                           .id = Id(fields, "drive_id")};
  const Settings::Drive drive = {.is_root = fields.Flag("is_root_device").value_or(false),
                                 .partuuid = fields.Text("partuuid"),
                                 .cache_type = fields.Choice("cache_type", kCacheTypes).value_or(0),
                                 .io_engine = fields.Choice("io_engine", kIoEngines).value_or(0)};
  const auto is_in_uuid = [](char c) { return absl::ascii_isxdigit(c) || c == '-'; };
  if (drive.partuuid &&
      (drive.partuuid->empty() || !std::ranges::all_of(*drive.partuuid, is_in_uuid))) {
    fields.Fail("partuuid", "expected hexadecimal digits and hyphens");
  }
  for (const auto& [id, other] : settings.drives) {
    if (drive.is_root && other.is_root && id != disk.id)
      fields.Fail("is_root_device", Quote(id) + " is the root already");
  }
  settings.drives[disk.id] = drive;
  Put(fields, "drive_id", disk, settings.machine.disks);
  std::vector<DiskConfig>& disks = settings.machine.disks;
  const auto root = std::ranges::find(disks, disk.id, &DiskConfig::id);
  if (drive.is_root && root != disks.end()) std::rotate(disks.begin(), root, root + 1);
}

void SetNetwork(Fields& fields, Settings& settings) {
  for (const char* key : {"rx_rate_limiter", "tx_rate_limiter", "mtu"}) fields.Refuse(key);
  fields.Require({"iface_id", "host_dev_name"});
  NetworkConfig network = {.backend = TapNetwork{fields.Path("host_dev_name").value_or("")},
                           .id = Id(fields, "iface_id")};
  if (const std::optional<std::string> text = fields.Text("guest_mac")) {
    const absl::StatusOr<MacAddress> mac = ParseMacAddress(*text);
    if (!mac.ok()) fields.Fail("guest_mac", std::string(mac.status().message()));
    network.mac = mac.value_or(MacAddress());
  }
  if (std::get<TapNetwork>(network.backend).name.size() >= IFNAMSIZ)
    fields.Fail("host_dev_name", "a name has at most 15 bytes");
  for (const NetworkConfig& other : settings.machine.networks) {
    if (other.id != network.id && other.mac && other.mac == network.mac)
      fields.Fail("guest_mac", Quote(other.id) + " has it already");
  }
  Put(fields, "iface_id", network, settings.machine.networks);
}

void SetVsock(Fields& fields, Settings& settings) {
  fields.Require({"guest_cid", "uds_path"});
  fields.Text("vsock_id");  // Means nothing in Firecracker either.
  settings.machine.vsock = {
      fields.Path("uds_path").value_or(""),
      static_cast<uint32_t>(fields.Number("guest_cid", 3, UINT32_MAX - 1).value_or(3))};
}

void SetEntropy(Fields& fields, Settings& settings) {
  fields.Refuse("rate_limiter");
  settings.machine.entropy = true;
}

void SetBalloon(Fields& fields, Settings& settings) {
  fields.Require({"amount_mib", "deflate_on_oom"});
  fields.Refuse("free_page_hinting");
  settings.machine.balloon = {
      .target = fields.Number("amount_mib", 0, settings.machine.memory / 1_MiB).value_or(0) * 1_MiB,
      .deflate_on_oom = fields.Flag("deflate_on_oom").value_or(false),
      .free_page_reporting = fields.Flag("free_page_reporting").value_or(false),
      .stats_interval = std::chrono::seconds(
          fields.Number("stats_polling_interval_s", 0, UINT16_MAX).value_or(0))};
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
