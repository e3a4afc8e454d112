// A KVM virtual CPU. Run it from one thread for life: KVM makes a change of thread wait for a
// grace period. Only `Kick` is for other threads.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>

#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"
#include "kvmcore/base/fd.h"

namespace kvmcore {

class Mapping;

// For a read, fill in `data`: the next `Run` completes the instruction.
struct MmioExit {
  GuestAddress address;
  bool is_write;
  std::span<std::byte> data;
};

// A string instruction makes several accesses of `width` bytes, which follow each other in `data`.
struct PortExit {
  uint16_t port;
  bool is_write;
  size_t width;
  std::span<std::byte> data;
};

// An exit that carries no data.
enum class VcpuEvent : uint8_t {
  kInterrupted,  // By a kick or another signal. Run again.
  kHalt,         // Only without an in-kernel interrupt controller.
  kPowerOff,
  kReset,
  kTripleFault,
};

// Why `Run` returned. Its `data` lasts until the next call.
using VcpuExit = std::variant<MmioExit, PortExit, VcpuEvent>;

// Made by `Vm::CreateVcpu`.
class Vcpu {
 public:
  ~Vcpu();

  // Runs the guest until it needs the host. KVM's internal errors come back as errors.
  absl::StatusOr<VcpuExit> Run();

  // Completes the instruction behind the last exit, as must be done before its state is saved, and
  // runs no other. If that needs the host again, handle the exit and repeat, until kInterrupted.
  absl::StatusOr<VcpuExit> FinishExit();

  // Lets `Kick` reach the calling thread with `signal`. The thread then has that signal blocked
  // except inside `Run`, which consumes it: no handler is needed, and none is called.
  absl::Status AcceptKicks(int signal);
  // After `AcceptKicks`, makes the present `Run` return, or else the next.
  void Kick() const;

  uint32_t id() const { return id_; }
  // For ioctls that have no wrapper here.
  int fd() const { return fd_.get(); }

 private:
  friend class Vm;
  friend struct VcpuInternals;
  Vcpu(uint32_t id, Fd fd, Mapping run);

  void ConsumeKicks() const;

  const uint32_t id_;
  const Fd fd_;
  const std::unique_ptr<Mapping> run_;
  bool in_exit_ = false;
  pid_t thread_ = 0;
  int kick_signal_ = 0;
};

}  // namespace kvmcore
