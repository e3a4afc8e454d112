#include "c/settings.h"

#include "devices/block/flag.h"
#include "machine/config_rules.h"
#include "machine/device_kinds.h"
#include "sandbox/remote_command.h"
#include "sandbox/share.h"

namespace kvmcore::c {
namespace {

absl::Status AddOwnDisk(const Option& option, MachineConfig& config) {
  constexpr std::string_view kStandIn = "/proc/self/storage";  // No file can have this name.
  ASSIGN_OR_RETURN(DiskConfig disk, block::ParseDisk(std::string(kStandIn) + option.value));
  if (disk.path != kStandIn) return InvalidArgument("{} is no disk's option", Quote(option.value));
  if (!option.storage->is_writable() && !disk.read_only && !disk.overlay) {
    return InvalidArgument("storage that cannot be written needs ,ro or ,overlay");
  }
  disk.path.clear();
  disk.store = option.storage;
  config.disks.push_back(std::move(disk));
  return absl::OkStatus();
}

absl::Status AddDevice(const ListedKind& kind, const Option& option, MachineConfig& config) {
  if (!option.storage) return kind.ParseFlag(option.value, config);
  if (option.name == "disk") return AddOwnDisk(option, config);
  return InvalidArgument("it takes no storage");
}

void ReadDevices(OptionReader& reader, Origin origin, MachineConfig& config) {
  for (const auto& kind : DeviceKinds()) {
    const DeviceFlag flag = kind->flag();
    if (origin != Origin::kBoot && !flag.rebinds) continue;
    const std::string name = flag.name.substr(std::size("--") - 1);
    if (flag.value_name.empty()) {
      if (reader.Flag(name)) reader.Fail(name, kind->ParseFlag("", config));
      continue;
    }
    const std::vector<Option> options = reader.All(name);
    if (options.size() > 1 && !kind->is_repeatable()) {
      reader.Fail(name, InvalidArgument("a machine has only one"));
    }
    for (const Option& option : options) reader.Fail(name, AddDevice(*kind, option, config));
    kind->MakePathsAbsolute(config);  // The caller may change its working directory.
  }
  for (DiskConfig& disk : config.disks) {
    if (!disk.overlay_path.empty()) disk.overlay_path = absolute(disk.overlay_path);
  }
}

void ReadHostSide(OptionReader& reader, Settings& settings) {
  MachineConfig& config = settings.machine();
  config.memory_limit = reader.Size("memory-limit");
  if (config.memory_limit) reader.Fail("memory-limit", CheckMemoryLimit(*config.memory_limit));
  if (const auto directory = reader.LastingPath("swap-dir")) config.swap_directory = *directory;
  if (const std::shared_ptr<Storage> swap = reader.OwnStorage("swap")) {
    const absl::StatusOr<std::shared_ptr<PageStore>> lent = swap->LendAsSwap();
    reader.Fail("swap", lent.status());
    if (!config.memory_limit) reader.Fail("swap", InvalidArgument("it needs a memory-limit"));
    config.swap = lent.value_or(nullptr);
  }
  config.cache = {.directory = reader.LastingPath("cache-dir").value_or(""),
                  .size = reader.Size("cache-size")};
  settings.console = reader.Descriptor("console");
}

void ReadShape(OptionReader& reader, MachineConfig& config) {
  config.kernel = reader.Path("kernel").value_or("");
  config.initrd = reader.Path("initrd").value_or("");
  config.cmdline = reader.Text("cmdline");
  config.vcpus = reader.Count("cpus").value_or(config.vcpus);
  config.memory = reader.Size("memory").value_or(config.memory);
  config.cpu_baselines = reader.Texts("cpu-baseline");
  config.allow_software_kvm = reader.Flag("allow-software-kvm");

  const std::optional<std::string> transport = reader.Text("transport");
  if (transport == "pci") config.transport = Transport::kPci;
  if (transport == "mmio") config.transport = Transport::kMmio;
  if (transport && !config.transport)
    reader.Fail("transport", InvalidArgument("it is pci or mmio"));
}

void ReadImage(OptionReader& reader, SandboxConfig& config) {
  config.root = reader.Path("root").value_or("");
  if (config.root.empty()) return;
  config.image_directory = reader.Path("image-dir").value_or("");
  config.pull = reader.Flag("pull");
}

void ReadSandbox(OptionReader& reader, SandboxConfig& config) {
  config.hostname = reader.Text("hostname").value_or(config.hostname);
  config.user = reader.Text("user").value_or("");
  config.directory = reader.Text("workdir").value_or("");
  config.environment = reader.Texts("env");
  reader.Fail("env", sandbox::CheckEnvironment(config.environment));
  for (const Option& option : reader.All("share")) {
    const absl::StatusOr<Share> share = sandbox::ParseShare(option.value);
    reader.Fail("share", share.status());
    if (share.ok()) config.shares.push_back(*share);
  }
}

void ReadIdentity(OptionReader& reader, Settings& settings) {
  CloneIdentity& identity = settings.identity;
  identity.hostname = reader.Text("hostname").value_or("");
  const std::optional<std::string> text = reader.Text("mac");
  settings.has_random_mac = text == "random";
  if (!text || settings.has_random_mac) return;
  const absl::StatusOr<MacAddress> mac = ParseMacAddress(*text);
  reader.Fail("mac", mac.status());
  if (mac.ok()) identity.mac = *mac;
}

}  // namespace

absl::StatusOr<Settings> Settings::Read(OptionReader& reader, Origin origin) {
  Settings settings;
  ReadHostSide(reader, settings);
  ReadDevices(reader, origin, settings.machine());
  if (origin != Origin::kFork) ReadImage(reader, settings.sandbox);
  if (origin == Origin::kBoot) ReadShape(reader, settings.machine());
  if (origin == Origin::kBoot && !settings.sandbox.root.empty())
    ReadSandbox(reader, settings.sandbox);
  if (origin == Origin::kRestore || origin == Origin::kFork) ReadIdentity(reader, settings);
  if (origin == Origin::kRestore || origin == Origin::kArrival)
    settings.store = ReadStoreOptions(reader);
  if (origin == Origin::kRestore) {
    settings.restore.eager = reader.Flag("eager");
    settings.restore.page_source = reader.OwnStorage("pages");
  }
  if (origin != Origin::kArrival) settings.vmm = reader.Text("vmm").value_or("");
  if (!settings.vmm.empty()) settings.api_socket = reader.Text("api-sock").value_or("");
  RETURN_IF_ERROR(reader.Finish());

  settings.options = reader.taken();
  settings.cancel = reader.cancel();
  return settings;
}

StoreOptions ReadStoreOptions(OptionReader& reader) {
  StoreOptions options;
  options.cache_directory = reader.LastingPath("store-cache-dir").value_or("");
  options.cache_size = reader.Size("store-cache-size").value_or(options.cache_size);
  options.deadline = reader.Time("store-deadline").value_or(options.deadline);
  options.cancel = reader.cancel();
  return options;
}

std::vector<Option> HeritageOf(const std::vector<Option>& options) {
  constexpr std::array<std::string_view, 5> kInherited = {"vmm", "memory-limit", "swap-dir",
                                                          "cache-dir", "cache-size"};
  std::vector<Option> heritage;
  const auto is_inherited = [&](const Option& option) {
    return std::ranges::count(kInherited, option.name) != 0;
  };
  std::ranges::copy_if(options, std::back_inserter(heritage), is_inherited);
  return heritage;
}

}  // namespace kvmcore::c
