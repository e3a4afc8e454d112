// What `Machine` needs from an architecture. The build picks the directory that defines it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "arch/state_items.h"
#include "base/wiring.h"
#include "boot/loader.h"
#include "confine/needs.h"
#include "devices/pci/root_bus.h"
#include "devices/virtio/mmio_place.h"
#include "kvmcore/base/cpu_modifier.h"
#include "kvmcore/devices/bus.h"
#include "kvmcore/devices/uart.h"
#include "kvmcore/its/its.h"
#include "kvmcore/kvm/vm.h"

namespace kvmcore::arch {

std::string_view Name();

// Whether KVM runs guest kernels on the CPU's virtualization extensions.
bool KvmIsHardwareBacked();

// As `HostReport::cpu_baseline`.
absl::StatusOr<std::string> CpuBaseline(const Kvm& kvm);

// Where `size` bytes of RAM go, lowest first.
std::vector<GuestRange> RamRanges(uint64_t size);

size_t MaxMmioDevices();
virtio::MmioPlace MmioPlaceOf(size_t index);

// Where the VM generation id is, on a page of its own, and the interrupt that announces a new one.
virtio::MmioPlace GenerationIdPlace();

// What the guest has to be told that it has.
struct Platform {
  uint32_t vcpus;
  uint64_t ram_size;
  size_t mmio_devices;
  bool keyboard = false;
};

// Fills RAM with all that the guest finds at its first instruction. Needs no KVM.
absl::StatusOr<LoadedKernel> LoadGuest(const BootSource& source, const Platform& platform,
                                       GuestMemory& memory);

// The end of the guest addresses that this host can map.
absl::StatusOr<uint64_t> AddressLimit(const Kvm& kvm);

// Whoever runs the vCPUs. Thread-safe.
class Supervisor {
 public:
  // Acts on what KVM or a device reports.
  virtual void Handle(VcpuEvent event) = 0;
  virtual void HandlePanic() = 0;
  // Runs `task` while no thread is inside a vCPU ioctl. Its failure ends the run.
  virtual void WhileVcpusWait(absl::FunctionRef<absl::Status()> task) = 0;

 protected:
  ~Supervisor() = default;
};

struct BoardConfig {
  uint32_t vcpus;
  SerialPeer console;
  bool async_page_faults;
  bool user_its;
  std::span<const std::string> cpu_baselines = {};
  std::span<const CpuModifier> cpu_modifiers = {};
  bool smt = false;
  std::function<void()> on_boot_timer = {};
  GuestAddress memory_end = {};
  GuestMemory& memory;
  Supervisor& supervisor;
};

using Vcpus = std::span<const std::unique_ptr<Vcpu>>;

// The parts of a board that only its architecture knows.
class Chipset {
 public:
  virtual ~Chipset() = default;
  // Of our ITS, if it has that.
  virtual std::optional<ItsStats> its_stats() { return std::nullopt; }
  virtual uint64_t its_pauses() const { return 0; }
  virtual absl::Status SendCtrlAltDel() = 0;
  // Of the reset that the guest has just asked for.
  virtual bool ResetIsWarm(Vcpus vcpus) const = 0;

  // With the vCPUs, which are at rest. Saving may write to guest memory, and restoring read it.
  virtual absl::StatusOr<BoardState> Save(const Kvm& kvm, Vcpus vcpus) = 0;
  // Before they have run. `state` has as many. The first checks only that this host has the CPU
  // that the guest knows, and touches no memory.
  virtual absl::Status CheckCpu(const Kvm& kvm, Vcpus vcpus, const BoardState& state) = 0;
  virtual absl::Status Restore(const Kvm& kvm, Vcpus vcpus, const BoardState& state) = 0;
};

// The vCPUs, with the interrupt controller and devices that every machine has.
struct Board {
  std::unique_ptr<Chipset> chipset;
  std::unique_ptr<Wiring> wiring;
  std::unique_ptr<pci::RootBus> pci;
  std::unique_ptr<Uart> console;
  std::vector<std::unique_ptr<BusDevice>> devices;
  Bus mmio;
  Bus ports;
  std::vector<std::unique_ptr<Vcpu>> vcpus;
};

absl::StatusOr<Board> BuildBoard(const Kvm& kvm, Vm& vm, const BoardConfig& config);

// Points the first vCPU at what `LoadGuest` left. The others wait for the guest to start them.
absl::Status EnterKernel(Board& board, const LoadedKernel& kernel);

// Moves a saved guest's clock on by the time that has passed since.
absl::Status AdvanceClock(BoardState& state);

// What one of Firecracker's static CPU templates stands for. It fails on the wrong kind of host.
absl::StatusOr<std::vector<CpuModifier>> StaticCpuTemplate(std::string_view name);

// Tells the guest that the host held this vCPU, so that its watchdogs forgive the lost time.
void NotePause(Vcpu& vcpu);

// Adds the requests that a running board makes, beyond those that every architecture does.
void Declare(confine::Needs& needs);

// The registers, on several lines, for an error message.
std::string DescribeState(const Vcpu& vcpu);

}  // namespace kvmcore::arch
