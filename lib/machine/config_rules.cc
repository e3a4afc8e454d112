#include "machine/config_rules.h"

#include "arch/arch.h"
#include "base/bits.h"
#include "base/status.h"
#include "boot/cmdline.h"
#include "machine/device_kinds.h"
#include "machine/ram/layout.h"

namespace kvmcore {
namespace {

// This tells of a panic even before a pvpanic driver is loaded, or in a kernel that has none.
constexpr std::string_view kWarmResetOnPanic = "reboot=panic_warm";

absl::Status CheckSizes(const MachineConfig& config) {
  if (config.vcpus < 1 || config.vcpus > kMaxVcpus) {
    return InvalidArgument("a machine has 1 to {} vCPUs, not {}", kMaxVcpus, config.vcpus);
  }
  if (config.smt && config.vcpus > 1 && config.vcpus % 2 != 0) {
    return InvalidArgument("with SMT a machine has one vCPU or an even number, not {}",
                           config.vcpus);
  }
  if (config.memory < kMinMemory || config.memory > kMaxMemory) {
    return InvalidArgument("a machine has {} to {} of memory, not {} bytes", FormatSize(kMinMemory),
                           FormatSize(kMaxMemory), config.memory);
  }
  if (config.memory_limit) RETURN_IF_ERROR(CheckMemoryLimit(*config.memory_limit));
  if ((config.memory_limit || config.hotplug) && config.page_size == PageSize::kHuge) {
    return InvalidArgument("reserved huge pages go with neither a memory limit nor hotplug");
  }
  return absl::OkStatus();
}

// Another process keeps the pages that it has mapped, whatever we do with our own mapping.
absl::Status CheckCanShareMemory(const MachineConfig& config, const std::string& sharer) {
  const auto refuse = [&](const char* what) {
    return InvalidArgument("{} does not go with {}", sharer, what);
  };
  if (config.memory_limit) return refuse("a memory limit");
  if (config.balloon) return refuse("a balloon");
  if (config.hotplug) return refuse("hotplug");
  if (config.page_size == PageSize::kHuge) return refuse("reserved huge pages");
  return absl::OkStatus();
}

uint32_t MaxSlots(const absl::StatusOr<Kvm>& kvm) {
  const uint32_t usual = GuestMemoryOptions().max_slots;
  return kvm.ok() ? std::min(usual, kvm->max_slots()) : usual;
}

Transport UsualTransport(const std::string& cmdline) {
  const bool has_pci = std::ranges::count(KernelParameters(cmdline), "pci=off") == 0;
  return has_pci ? Transport::kPci : Transport::kMmio;
}

absl::Status CheckSameShape(const MachineConfig& saved, const MachineConfig& given) {
  const auto changed = [](const char* what) {
    return InvalidArgument("a restore cannot change the {}", what);
  };
  if (saved.vcpus != given.vcpus || saved.smt != given.smt) return changed("vCPUs");
  if (saved.memory != given.memory) return changed("memory size");
  if (saved.its != given.its) return changed("kind of ITS");
  if (saved.transport != given.transport) return changed("transport");
  for (const auto& kind : DeviceKinds()) RETURN_IF_ERROR(kind->CheckRestore(saved, given));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMemoryLimit(uint64_t bytes) {
  if (bytes >= kMinMemoryLimit) return absl::OkStatus();
  return InvalidArgument("a machine's memory limit is at least {}", FormatSize(kMinMemoryLimit));
}

absl::StatusOr<MachineConfig> Complete(MachineConfig config, const absl::StatusOr<Kvm>& kvm) {
  RETURN_IF_ERROR(CheckSizes(config));
  config.memory = AlignUp(config.memory, HostPageSize());

  Completion completion = {
      .vcpus = config.vcpus,
      .boot_memory = config.memory,
      .max_slots = MaxSlots(kvm),
      .is_a_sandbox = config.vsock && config.vsock->has_agent,
      .usual_cmdline = fmt::format("console=ttyS0 panic=-1 {}", kWarmResetOnPanic)};
  for (const auto& kind : DeviceKinds()) RETURN_IF_ERROR(kind->Complete(config, completion));

  for (const std::shared_ptr<VirtioDevice>& device : config.devices) {
    if (SharesMemory(device)) completion.shares_memory = device->Identify().name;
  }
  if (!completion.shares_memory.empty())
    RETURN_IF_ERROR(CheckCanShareMemory(config, completion.shares_memory));

  const std::string cmdline = config.cmdline.value_or(completion.usual_cmdline);
  config.cmdline = cmdline;
  config.transport = config.transport.value_or(UsualTransport(cmdline));
  return config;
}

absl::StatusOr<MachineConfig> CompleteForRestore(MachineConfig config, const MachineConfig& saved,
                                                 const absl::StatusOr<Kvm>& kvm) {
  for (const auto& kind : DeviceKinds()) kind->Inherit(saved, config);
  ASSIGN_OR_RETURN(MachineConfig complete, Complete(std::move(config), kvm));
  RETURN_IF_ERROR(CheckSameShape(saved, complete));
  // The guest has booted already.
  complete.kernel.clear();
  complete.initrd.clear();
  complete.cpu_baselines.clear();
  complete.cpu_modifiers.clear();
  complete.on_boot_timer = nullptr;
  complete.cmdline = saved.cmdline;
  return complete;
}

absl::Status CheckHost(const Kvm& kvm, const MachineConfig& config) {
  if (config.vcpus > kvm.max_vcpus()) {
    return OutOfRange("this host's KVM allows {} vCPUs, not {}", kvm.max_vcpus(), config.vcpus);
  }
  const RamLayout layout(config);
  if (layout.end.value() <= 4_GiB) return absl::OkStatus();
  ASSIGN_OR_RETURN(const uint64_t address_limit, arch::AddressLimit(kvm));
  if (layout.end.value() <= address_limit) return absl::OkStatus();
  const uint64_t holes = layout.end.value() - layout.size;
  return OutOfRange("{} of memory is more than this CPU can address; its limit is {}",
                    FormatSize(layout.size), FormatSize(address_limit - holes));
}

absl::Status CheckHostForLinux(const MachineConfig& config) {
  if (config.allow_software_kvm || arch::KvmIsHardwareBacked()) return absl::OkStatus();
  return FailedPrecondition(
      "this host's KVM is a software backend, on which stock Linux is too slow to boot; use a "
      "host with VMX or SVM, or an emulated one such as kvmcore's scripts/lab "
      "(allow-software-kvm tries anyway)");
}

bool WarmResetMeansPanic(std::string_view cmdline) {
  std::vector<std::string_view> words = KernelParameters(cmdline);
  std::erase_if(words, [](std::string_view word) { return !word.starts_with("reboot="); });
  return words == std::vector{kWarmResetOnPanic};
}

}  // namespace kvmcore
