#include <cpuid.h>

#include <algorithm>
#include <filesystem>

#include "arch/arch.h"
#include "arch/x86_64/baseline.h"
#include "arch/x86_64/chipset.h"
#include "arch/x86_64/cpu_features.h"
#include "arch/x86_64/cpu_template.h"
#include "arch/x86_64/entry.h"
#include "arch/x86_64/layout.h"
#include "arch/x86_64/pci_ports.h"
#include "arch/x86_64/vcpu_state.h"
#include "base/ioctl.h"
#include "devices/boot_timer.h"
#include "devices/pvpanic.h"
#include "kvm/wiring.h"
#include "kvmcore/arch/x86_64/cpu.h"

namespace kvmcore::x86_64 {
namespace {

// A one-byte register that reads as zero, and on which one value powers off or resets.
class PowerRegister final : public BusDevice {
 public:
  PowerRegister(uint8_t trigger, std::function<void()> act)
      : trigger_(trigger), act_(std::move(act)) {}

  void Read(uint64_t /*offset*/, std::span<std::byte> /*data*/) override {}
  void Write(uint64_t /*offset*/, std::span<const std::byte> data) override {
    if (data[0] == std::byte{trigger_}) act_();
  }

 private:
  const uint8_t trigger_;
  const std::function<void()> act_;
};

// As KVM_CREATE_IRQCHIP leaves them: each interrupt on that pin of the I/O APIC, and the first 16
// on the two PICs as well.
std::vector<kvm_irq_routing_entry> PinRoutes() {
  std::vector<kvm_irq_routing_entry> routes;
  for (uint32_t gsi = 0; gsi < kIoApicPins; ++gsi) {
    const auto add = [&](uint32_t chip, uint32_t pin) {
      kvm_irq_routing_entry& route = routes.emplace_back();
      route.gsi = gsi;
      route.type = KVM_IRQ_ROUTING_IRQCHIP;
      route.u.irqchip = {chip, pin};
    };
    add(KVM_IRQCHIP_IOAPIC, gsi);
    if (gsi < 16) add(gsi < 8 ? KVM_IRQCHIP_PIC_MASTER : KVM_IRQCHIP_PIC_SLAVE, gsi % 8);
  }
  return routes;
}

absl::Status AddPci(GuestRange window, arch::Supervisor& supervisor, arch::Board& board) {
  board.pci = std::make_unique<pci::RootBus>(window);
  const auto reset = [&supervisor] { supervisor.Handle(VcpuEvent::kReset); };
  board.devices.push_back(std::make_unique<PciPorts>(board.pci->ecam(), reset));
  RETURN_IF_ERROR(board.ports.Add(kPciConfigPort, PciPorts::kWindowSize, *board.devices.back()));
  RETURN_IF_ERROR(board.mmio.Add(kPciEcam.value(), pci::RootBus::kEcamSize, board.pci->ecam()));
  return board.mmio.Add(window.start.value(), window.size, board.pci->memory());
}

absl::Status AddDevices(const Vm& vm, const arch::BoardConfig& config, arch::Board& board) {
  const auto add_power_register = [&](uint16_t port, uint8_t trigger, VcpuEvent event) {
    board.devices.push_back(std::make_unique<PowerRegister>(
        trigger, [&supervisor = config.supervisor, event] { supervisor.Handle(event); }));
    return board.ports.Add(port, 1, *board.devices.back());
  };
  constexpr uint8_t kSleepEnable = 1 << 5;  // ACPI 6.5, 4.8.3.7.
  RETURN_IF_ERROR(
      add_power_register(kSleepPort, kSleepTypeSoftOff << 2 | kSleepEnable, VcpuEvent::kPowerOff));
  RETURN_IF_ERROR(add_power_register(kResetPort, kResetValue, VcpuEvent::kReset));

  board.devices.push_back(
      std::make_unique<PvPanic>([&supervisor = config.supervisor] { supervisor.HandlePanic(); }));
  RETURN_IF_ERROR(board.ports.Add(kPanicPort, PvPanic::kWindowSize, *board.devices.back()));

  // Guests expect the boot timer where our first BAR would be.
  const uint64_t taken = config.on_boot_timer ? BootTimer::kWindowSize : 0;
  if (config.on_boot_timer) {
    board.devices.push_back(std::make_unique<BootTimer>(config.on_boot_timer));
    RETURN_IF_ERROR(board.mmio.Add(kPciMemory.start.value(), taken, *board.devices.back()));
  }
  RETURN_IF_ERROR(
      AddPci({kPciMemory.start + taken, kPciMemory.size - taken}, config.supervisor, board));

  board.console = Uart::Create(config.console, vm.Line(kUartIrq));
  return board.ports.Add(kUartPort, Uart::kWindowSize, *board.console);
}

// Sets bits that firmware would have set. The guest runs without any that this KVM refuses.
void SetMsrBits(const Vcpu& vcpu, uint32_t index, uint64_t bits) {
  if (const std::optional<uint64_t> value = GetMsr(vcpu, index)) SetMsr(vcpu, index, *value | bits);
}

void SetFirmwareMsrs(const Vcpu& vcpu) {
  SetMsrBits(vcpu, 0x1a0, 1 << 0);        // IA32_MISC_ENABLE: fast strings.
  SetMsrBits(vcpu, 0x2ff, 1 << 11 | 6);   // IA32_MTRR_DEF_TYPE: enabled, write-back.
  SetMsrBits(vcpu, 0xc0010015, 1 << 24);  // AMD's HWCR: the TSC counts at the P0 frequency.
}

}  // namespace
}  // namespace kvmcore::x86_64

namespace kvmcore::arch {

using namespace x86_64;  // NOLINT(google-build-using-namespace)

std::string_view Name() { return "x86_64"; }

bool KvmIsHardwareBacked() {
  const auto has_ecx_bit = [](uint32_t leaf, int bit) {
    uint32_t ecx = 0;
    uint32_t unused = 0;
    return __get_cpuid(leaf, &unused, &unused, &ecx, &unused) != 0 && (ecx >> bit & 1) != 0;
  };
  const bool vmx_or_svm = has_ecx_bit(1, 5) || has_ecx_bit(0x80000001, 2);
  std::error_code ignored;
  return vmx_or_svm && !std::filesystem::exists("/sys/module/kvm_pvm", ignored);
}

absl::StatusOr<std::string> CpuBaseline(const Kvm& kvm) {
  ASSIGN_OR_RETURN(const Cpuid supported, SupportedCpuid(kvm));
  return Baseline::Of(supported, OfferedMsr(kvm, kArchCapabilitiesMsr)).ToText();
}

absl::StatusOr<uint64_t> AddressLimit(const Kvm& kvm) {
  ASSIGN_OR_RETURN(const Cpuid cpuid, SupportedCpuid(kvm));
  return uint64_t{1} << PhysicalAddressBits(cpuid);
}

absl::StatusOr<Board> BuildBoard(const Kvm& kvm, Vm& vm, const BoardConfig& config) {
  if (config.user_its) return InvalidArgument("only arm64 machines have an ITS");
  RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_SET_TSS_ADDR, kKvmTss.value()).status());
  // Otherwise unplugging one slot drops the mappings of all.
  kvm_enable_cap quirks{};
  quirks.cap = KVM_CAP_DISABLE_QUIRKS2;
  quirks.args[0] = kvm.Capability(KVM_CAP_DISABLE_QUIRKS2) & KVM_X86_QUIRK_SLOT_ZAP_ALL;
  if (quirks.args[0] != 0) RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_ENABLE_CAP, &quirks).status());
  // Before the vCPUs, each of which then gets a local APIC.
  RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_CREATE_IRQCHIP).status());

  kvm_pit_config pit{};
  pit.flags = KVM_PIT_SPEAKER_DUMMY;  // Kernels calibrate through the speaker's port.
  RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_CREATE_PIT2, &pit).status());

  ASSIGN_OR_RETURN(const Cpuid supported, SupportedCpuid(kvm));
  Cpuid cpuid = OnlyWhatIsSaved(supported);
  if (!config.async_page_faults) HideAsyncPageFaults(cpuid);
  ASSIGN_OR_RETURN(const Baseline baseline, Baseline::CommonTo(config.cpu_baselines));
  ASSIGN_OR_RETURN(cpuid, baseline.Restrict(std::move(cpuid), config.memory_end));
  ASSIGN_OR_RETURN(cpuid, ModifyCpuid(std::move(cpuid), supported, config.cpu_modifiers));
  Board board;
  auto chipset = std::make_unique<PcChipset>(vm, cpuid, supported, config);
  RETURN_IF_ERROR(board.ports.Add(kKeyboardPort, I8042::kCommandOffset + 1, chipset->keyboard()));
  board.chipset = std::move(chipset);
  board.wiring = std::make_unique<KvmWiring>(vm, PinRoutes());
  RETURN_IF_ERROR(AddDevices(vm, config, board));
  for (uint32_t id = 0; id < config.vcpus; ++id) {
    ASSIGN_OR_RETURN(std::unique_ptr<Vcpu> vcpu, vm.CreateVcpu(id));
    RETURN_IF_ERROR(SetCpuid(*vcpu, WithTopology(cpuid, id, config.vcpus, config.smt)));
    SetFirmwareMsrs(*vcpu);
    RETURN_IF_ERROR(baseline.Restrict(*vcpu));
    RETURN_IF_ERROR(ModifyMsrs(*vcpu, config.cpu_modifiers));
    board.vcpus.push_back(std::move(vcpu));
  }
  return board;
}

absl::Status EnterKernel(Board& board, const LoadedKernel& kernel) {
  const auto enter =
      kernel.image.protocol == BootProtocol::kPvh ? EnterProtectedMode : EnterLongMode;
  return enter(*board.vcpus[0], kernel.image.entry, kernel.boot_info);
}

void NotePause(Vcpu& vcpu) {
  // Fails for a guest that does not use kvm-clock, and so has no way to hear it.
  IOCTL(vcpu.fd(), KVM_KVMCLOCK_CTRL).IgnoreError();
}

void Declare(confine::Needs& needs) {
  needs.to_run.AllowIoctls({KVM_KVMCLOCK_CTRL, KVM_GET_REGS, KVM_GET_SREGS, KVM_GET_XSAVE,
                            KVM_GET_XCRS, KVM_GET_DEBUGREGS, KVM_GET_TSC_KHZ, KVM_GET_MSRS,
                            KVM_GET_LAPIC, KVM_GET_IRQCHIP, KVM_GET_CLOCK, KVM_GET_MSR_INDEX_LIST,
                            KVM_GET_PIT2});
}

std::string DescribeState(const Vcpu& vcpu) {
  kvm_regs r{};
  kvm_sregs s{};
  if (!IOCTL(vcpu.fd(), KVM_GET_REGS, &r).ok() || !IOCTL(vcpu.fd(), KVM_GET_SREGS, &s).ok()) {
    return "the registers cannot be read";
  }
  return fmt::format(
      "rip={:016x} rsp={:016x} rbp={:016x} rflags={:x}\n"
      "rax={:016x} rbx={:016x} rcx={:016x} rdx={:016x}\n"
      "rsi={:016x} rdi={:016x} r8 ={:016x} r9 ={:016x}\n"
      "r10={:016x} r11={:016x} r12={:016x} r13={:016x}\n"
      "r14={:016x} r15={:016x} gdt={:016x} idt={:016x}\n"
      "cr0={:016x} cr2={:016x} cr3={:016x} cr4={:016x}\n"
      "efer={:x} cs={:04x} ss={:04x} ring={}",
      r.rip, r.rsp, r.rbp, r.rflags, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.r8, r.r9, r.r10,
      r.r11, r.r12, r.r13, r.r14, r.r15, s.gdt.base, s.idt.base, s.cr0, s.cr2, s.cr3, s.cr4, s.efer,
      s.cs.selector, s.ss.selector, s.ss.dpl);
}

}  // namespace kvmcore::arch
