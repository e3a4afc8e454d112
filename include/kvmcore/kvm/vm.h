// A KVM virtual machine whose slots follow a `GuestMemory`. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"
#include "kvmcore/base/interrupt.h"
#include "kvmcore/kvm/kvm.h"
#include "kvmcore/kvm/vcpu.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

class SlotMirror;

// For `Vm::Create`.
struct VmOptions {
  // No slot will lie above this. An arm64 VM's page tables are only as deep as it needs.
  GuestAddress memory_end = GuestAddress(uint64_t{1} << 36);
};

// Outlives its vCPUs and interrupt lines.
class Vm {
 public:
  // `memory` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Vm>> Create(const Kvm& kvm, GuestMemory& memory,
                                                    const VmOptions& options = {});
  ~Vm();

  // In KVM's reset state. Each has an `id` of its own, which on x86-64 is its APIC's.
  absl::StatusOr<std::unique_ptr<Vcpu>> CreateVcpu(uint32_t id);

  // An input of the in-kernel interrupt controller, numbered as for KVM_IRQ_LINE.
  InterruptLine Line(uint32_t irq) const;

  // For ioctls that have no wrapper here.
  int fd() const { return fd_.get(); }

 private:
  Vm(Fd fd, uint64_t vcpu_mapping_size);

  const Fd fd_;
  const uint64_t vcpu_mapping_size_;
  std::unique_ptr<SlotMirror> slots_;
};

}  // namespace kvmcore
