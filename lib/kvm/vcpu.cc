#include "kvmcore/kvm/vcpu.h"

#include <pthread.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/ioctl.h"
#include "base/mapping.h"
#include "kvm/uapi.h"

namespace kvmcore {
namespace {

const char* InternalErrorName(uint32_t suberror) {
  switch (suberror) {
    case KVM_INTERNAL_ERROR_EMULATION:
      return "it cannot emulate an instruction";
    case KVM_INTERNAL_ERROR_SIMUL_EX:
      return "simultaneous exceptions";
    case KVM_INTERNAL_ERROR_DELIVERY_EV:
      return "an exit while delivering an event";
    default:
      return "an exit that it did not expect";
  }
}

absl::StatusOr<VcpuExit> Decode(std::byte* shared) {
  kvm_run& run = *reinterpret_cast<kvm_run*>(shared);
  switch (run.exit_reason) {
    case KVM_EXIT_MMIO:
      return MmioExit{GuestAddress(run.mmio.phys_addr), run.mmio.is_write != 0,
                      std::as_writable_bytes(std::span(run.mmio.data, run.mmio.len))};
    case KVM_EXIT_IO:
      return PortExit{run.io.port, run.io.direction == KVM_EXIT_IO_OUT, run.io.size,
                      std::span(shared + run.io.data_offset, size_t{run.io.size} * run.io.count)};
    case KVM_EXIT_HLT:
      return VcpuEvent::kHalt;
    case KVM_EXIT_SHUTDOWN:
      return VcpuEvent::kTripleFault;
    case KVM_EXIT_SYSTEM_EVENT:
      if (run.system_event.type == KVM_SYSTEM_EVENT_SHUTDOWN) return VcpuEvent::kPowerOff;
      if (run.system_event.type == KVM_SYSTEM_EVENT_RESET) return VcpuEvent::kReset;
      return Internal("KVM reported system event {}", run.system_event.type);
    case KVM_EXIT_FAIL_ENTRY:
      return Internal("KVM could not enter the guest, for hardware reason {:#x}",
                      run.fail_entry.hardware_entry_failure_reason);
    case KVM_EXIT_INTERNAL_ERROR:
      return Internal("KVM internal error {}: {}", run.internal.suberror,
                      InternalErrorName(run.internal.suberror));
    default:
      return Internal("KVM exited for unknown reason {}", run.exit_reason);
  }
}

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

}  // namespace

Vcpu::Vcpu(uint32_t id, Fd fd, Mapping run)
    : id_(id), fd_(std::move(fd)), run_(std::make_unique<Mapping>(std::move(run))) {}

Vcpu::~Vcpu() = default;

absl::StatusOr<VcpuExit> Vcpu::Run() {
  in_exit_ = ioctl(fd(), KVM_RUN, 0) == 0;
  if (in_exit_) return Decode(run_->data());
  if (errno == ENOSYS) {
    return Internal(
        "the guest touched a device, or wrote to read-only memory, with an instruction that KVM "
        "cannot decode");
  }
  // EAGAIN comes from a secondary x86 vCPU that the guest is starting.
  if (errno != EINTR && errno != EAGAIN) return ErrnoError("KVM_RUN failed");
  if (thread_ == gettid()) ConsumeKicks();
  return VcpuEvent::kInterrupted;
}

absl::StatusOr<VcpuExit> Vcpu::FinishExit() {
  if (!in_exit_) return VcpuEvent::kInterrupted;
  kvm_run& run = *reinterpret_cast<kvm_run*>(run_->data());
  run.immediate_exit = 1;
  absl::StatusOr<VcpuExit> exit = Run();
  run.immediate_exit = 0;
  return exit;
}

absl::Status Vcpu::AcceptKicks(int signal) {
  const sigset_t kick = SetOf(signal);
  if (sigismember(&kick, signal) != 1 || signal == SIGKILL || signal == SIGSTOP) {
    return InvalidArgument("signal {} cannot kick a vCPU; choose one such as SIGRTMIN", signal);
  }
  sigset_t while_running;
  pthread_sigmask(SIG_BLOCK, &kick, &while_running);
  sigdelset(&while_running, signal);

  // A kvm_signal_mask, followed by the kernel's sigset_t, which is shorter than libc's.
  struct {
    uint32_t length = 8;
    std::array<std::byte, 8> set{};
  } mask;
  std::memcpy(mask.set.data(), &while_running, mask.set.size());
  RETURN_IF_ERROR(
      IOCTL(fd(), KVM_SET_SIGNAL_MASK, reinterpret_cast<kvm_signal_mask*>(&mask)).status());
  thread_ = gettid();
  kick_signal_ = signal;
  return absl::OkStatus();
}

void Vcpu::Kick() const { tgkill(getpid(), thread_, kick_signal_); }

void Vcpu::ConsumeKicks() const {
  const sigset_t kick = SetOf(kick_signal_);
  const timespec no_wait{};
  while (sigtimedwait(&kick, nullptr, &no_wait) > 0) {
  }
}

}  // namespace kvmcore
