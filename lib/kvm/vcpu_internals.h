// What an architecture needs from a `Vcpu`, and embedders do not.
#pragma once

#include "base/mapping.h"
#include "kvm/uapi.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore {

struct VcpuInternals {
  // KVM's account of the latest exit.
  static const kvm_run& run(const Vcpu& vcpu) {
    return *reinterpret_cast<const kvm_run*>(vcpu.run_->data());
  }
};

}  // namespace kvmcore
