#include "arch/arch.h"
#include "arch/arm64/chipset.h"
#include "arch/arm64/cpu.h"
#include "arch/arm64/layout.h"
#include "base/status.h"
#include "devices/boot_timer.h"
#include "devices/pvpanic.h"
#include "kvm/wiring.h"

namespace kvmcore::arm64 {
namespace {

// As KVM begins with them.
std::vector<kvm_irq_routing_entry> PinRoutes() {
  std::vector<kvm_irq_routing_entry> routes(kSpiCount);
  for (uint32_t spi = 0; spi < kSpiCount; ++spi) {
    routes[spi].gsi = spi;
    routes[spi].type = KVM_IRQ_ROUTING_IRQCHIP;
    routes[spi].u.irqchip = {0, spi};
  }
  return routes;
}

}  // namespace
}  // namespace kvmcore::arm64

namespace kvmcore::arch {

using namespace arm64;  // NOLINT(google-build-using-namespace)

std::string_view Name() { return "arm64"; }

bool KvmIsHardwareBacked() { return true; }

// KVM cannot hide the CPU's model, so a guest moves only among hosts that are alike.
absl::StatusOr<std::string> CpuBaseline(const Kvm& /*kvm*/) { return ""; }

absl::StatusOr<uint64_t> AddressLimit(const Kvm& kvm) {
  const uint32_t bits = kvm.Capability(KVM_CAP_ARM_VM_IPA_SIZE);
  return uint64_t{1} << (bits != 0 ? bits : 40);
}

absl::StatusOr<Board> BuildBoard(const Kvm& /*kvm*/, Vm& vm, const BoardConfig& config) {
  if (!config.cpu_baselines.empty()) return InvalidArgument("only x86-64 has CPU baselines");
  if (config.smt) return InvalidArgument("only x86-64 has SMT");
  Board board;
  for (uint32_t id = 0; id < config.vcpus; ++id) {
    ASSIGN_OR_RETURN(board.vcpus.emplace_back(), CreateVcpu(vm, id));
    RETURN_IF_ERROR(ModifyRegisters(*board.vcpus.back(), config.cpu_modifiers));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<VirtChipset> owned, VirtChipset::Create(vm, config));
  VirtChipset& chipset = *owned;
  board.chipset = std::move(owned);
  MsiLine user_its;
  if (config.user_its) {
    user_its = std::bind_front(&VirtChipset::Signal, &chipset);
    RETURN_IF_ERROR(board.mmio.Add(kIts.value(), Its::kWindowSize, chipset));
  }
  board.wiring = std::make_unique<KvmWiring>(vm, PinRoutes(), user_its);

  board.pci = std::make_unique<pci::RootBus>(kPciMemory);
  board.console = Uart::Create(
      config.console,
      vm.Line(KVM_ARM_IRQ_TYPE_SPI << KVM_ARM_IRQ_TYPE_SHIFT | (kFirstSpi + kUartSpi)));
  RETURN_IF_ERROR(board.mmio.Add(kPciEcam.value(), pci::RootBus::kEcamSize, board.pci->ecam()));
  RETURN_IF_ERROR(board.mmio.Add(kPciMemory.start.value(), kPciMemory.size, board.pci->memory()));
  RETURN_IF_ERROR(board.mmio.Add(kUart.value(), Uart::kWindowSize, *board.console));
  RETURN_IF_ERROR(board.mmio.Add(kClock.value(), Pl031::kWindowSize, chipset.clock()));
  board.devices.push_back(
      std::make_unique<PvPanic>([&supervisor = config.supervisor] { supervisor.HandlePanic(); }));
  RETURN_IF_ERROR(board.mmio.Add(kPanic.value(), PvPanic::kWindowSize, *board.devices.back()));
  if (config.on_boot_timer) {
    board.devices.push_back(std::make_unique<BootTimer>(config.on_boot_timer));
    RETURN_IF_ERROR(
        board.mmio.Add(kBootTimer.value(), BootTimer::kWindowSize, *board.devices.back()));
  }
  return board;
}

absl::Status AdvanceClock(BoardState& /*state*/) {
  return InvalidArgument("only x86-64 can advance a restored guest's clock");
}

void Declare(confine::Needs& needs) {
  needs.to_run.AllowIoctls({KVM_SIGNAL_MSI, KVM_GET_DEVICE_ATTR, KVM_SET_DEVICE_ATTR,
                            KVM_GET_ONE_REG, KVM_GET_REG_LIST});
}

absl::Status EnterKernel(Board& board, const LoadedKernel& kernel) {
  return Enter(*board.vcpus[0], kernel.image.entry, kernel.boot_info);
}

}  // namespace kvmcore::arch
