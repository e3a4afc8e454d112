#include "machine/config_rules.h"

#include <set>

#include "arch/arch.h"
#include "base/bits.h"
#include "base/status.h"
#include "boot/cmdline.h"
#include "devices/net/card.h"
#include "machine/guest_ram.h"

namespace kvmcore {
namespace {

// This tells of a panic even before a pvpanic driver is loaded, or in a kernel that has none.
constexpr std::string_view kWarmResetOnPanic = "reboot=panic_warm";

std::string UsualCmdline(const MachineConfig& config) {
  std::string cmdline = fmt::format("console=ttyS0 panic=-1 {}", kWarmResetOnPanic);
  if (!config.disks.empty())
    cmdline += config.disks[0].read_only ? " root=/dev/vda ro" : " root=/dev/vda rw";
  if (config.hotplug) cmdline += " memhp_default_state=online_movable";
  return cmdline;
}

Transport UsualTransport(const std::string& cmdline) {
  const bool has_pci = std::ranges::count(KernelParameters(cmdline), "pci=off") == 0;
  return has_pci ? Transport::kPci : Transport::kMmio;
}

// A device is named after its place, or after the next number that no other has taken.
template <typename Device>
void FillInIds(std::string_view kind, std::vector<Device>& devices) {
  std::set<std::string> taken;
  for (const Device& device : devices) taken.insert(device.id);
  for (size_t i = 0; i < devices.size(); ++i) {
    for (size_t number = i; devices[i].id.empty(); ++number) {
      std::string id = fmt::format("{}{}", kind, number);
      if (taken.insert(id).second) devices[i].id = std::move(id);
    }
  }
}

template <typename Device>
absl::Status CheckIdsOf(std::string_view kinds, const std::vector<Device>& devices) {
  std::set<std::string> ids;
  for (const Device& device : devices) {
    if (!ids.insert(device.id).second) {
      return InvalidArgument("two {} have the id {}", kinds, Quote(device.id));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckLimits(const MachineConfig& config) {
  if (config.vcpus < 1 || config.vcpus > kMaxVcpus) {
    return InvalidArgument("a machine has 1 to {} vCPUs, not {}", kMaxVcpus, config.vcpus);
  }
  if (config.memory < kMinMemory || config.memory > kMaxMemory) {
    return InvalidArgument("a machine has {} to {} of memory, not {} bytes", FormatSize(kMinMemory),
                           FormatSize(kMaxMemory), config.memory);
  }
  if (config.hotplug && config.hotplug->size > kMaxMemory - AlignUp(config.memory, 2_MiB)) {
    return InvalidArgument("a machine has at most {}, with its hot-pluggable memory",
                           FormatSize(kMaxMemory));
  }
  if (config.memory_limit.value_or(kMinMemoryLimit) < kMinMemoryLimit) {
    return InvalidArgument("a machine's memory limit is at least {}", FormatSize(kMinMemoryLimit));
  }
  if ((config.memory_limit || config.hotplug) && config.page_size == PageSize::kHuge) {
    return InvalidArgument("reserved huge pages go with neither a memory limit nor hotplug");
  }
  if (config.balloon && config.balloon->target > config.memory) {
    return OutOfRange("a balloon of {} is more than the guest's {}",
                      FormatSize(config.balloon->target), FormatSize(config.memory));
  }
  return absl::OkStatus();
}

absl::StatusOr<MachineConfig> Resolve(MachineConfig config, const absl::StatusOr<Kvm>& kvm) {
  RETURN_IF_ERROR(CheckLimits(config));
  config.memory = AlignUp(config.memory, HostPageSize());
  const std::string cmdline = config.cmdline.value_or(UsualCmdline(config));
  config.cmdline = cmdline;
  config.transport = config.transport.value_or(UsualTransport(cmdline));
  if (config.hotplug) {
    const uint32_t slots =
        std::min(GuestMemoryOptions().max_slots, kvm.ok() ? kvm->max_slots() : UINT32_MAX);
    ASSIGN_OR_RETURN(config.hotplug, ResolveHotplug(*config.hotplug, slots));
  }
  FillInIds("disk", config.disks);
  FillInIds("net", config.networks);
  for (size_t i = 0; i < config.networks.size(); ++i) {
    config.networks[i].mac = net::MacOf(config.networks[i], i);
  }
  return config;
}

absl::Status CheckIds(const MachineConfig& config) {
  RETURN_IF_ERROR(CheckIdsOf("disks", config.disks));
  return CheckIdsOf("network cards", config.networks);
}

bool WarmResetMeansPanic(std::string_view cmdline) {
  std::vector<std::string_view> words = KernelParameters(cmdline);
  std::erase_if(words, [](std::string_view word) { return !word.starts_with("reboot="); });
  return words == std::vector{kWarmResetOnPanic};
}

absl::Status CheckSameShape(const MachineConfig& saved, const MachineConfig& config) {
  const auto hotplug = [](const MachineConfig& of) {
    const HotplugConfig sizes = of.hotplug.value_or(HotplugConfig());
    return std::array{sizes.size, sizes.block_size, sizes.slot_size};
  };
  const auto cid = [](const MachineConfig& of) { return of.vsock ? of.vsock->guest_cid : 0; };
  for (const auto& [same, what] :
       {std::pair(saved.vcpus == config.vcpus, "vCPUs"),
        {saved.memory == config.memory, "memory size"},
        {hotplug(saved) == hotplug(config), "hot-pluggable memory"},
        {saved.its == config.its, "kind of ITS"},
        {saved.transport == config.transport, "transport"},
        {cid(saved) == cid(config), "vsock CID"},
        {std::ranges::equal(saved.disks, config.disks, {}, &DiskConfig::read_only,
                            &DiskConfig::read_only),
         "disks, or which are read-only"}}) {
    if (!same) return InvalidArgument("a restore cannot change the {}", what);
  }
  return absl::OkStatus();
}

absl::Status CheckHost(const Kvm& kvm, const MachineConfig& config, bool is_linux) {
  if (config.vcpus > kvm.max_vcpus()) {
    return OutOfRange("this host's KVM allows {} vCPUs, not {}", kvm.max_vcpus(), config.vcpus);
  }
  if (is_linux && !config.allow_software_kvm && !arch::KvmIsHardwareBacked()) {
    return FailedPrecondition(
        "this host's KVM is a software backend, on which stock Linux is too slow to boot; use a "
        "host with VMX or SVM, or an emulated one such as kvmcore's scripts/lab "
        "(allow-software-kvm tries anyway)");
  }
  const RamLayout layout(config);
  if (layout.end.value() <= 4_GiB) return absl::OkStatus();
  ASSIGN_OR_RETURN(const uint64_t limit, arch::AddressLimit(kvm));
  if (layout.end.value() <= limit) return absl::OkStatus();
  return OutOfRange("{} of memory is more than this CPU can address; its limit is {}",
                    FormatSize(layout.size),
                    FormatSize(limit - (layout.end.value() - layout.size)));
}

}  // namespace kvmcore
