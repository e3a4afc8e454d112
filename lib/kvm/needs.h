// What a `Vm` and its vCPUs need from the kernel, on every architecture.
#pragma once

#include "confine/needs.h"
#include "kvm/uapi.h"

namespace kvmcore {

inline void DeclareKvm(confine::Needs& needs) {
  needs.to_run.AllowIoctls({KVM_RUN, KVM_SET_SIGNAL_MASK, KVM_IRQ_LINE, KVM_IRQFD, KVM_IOEVENTFD,
                            KVM_SET_GSI_ROUTING, KVM_SET_USER_MEMORY_REGION, KVM_GET_DIRTY_LOG,
                            KVM_CLEAR_DIRTY_LOG, KVM_CHECK_EXTENSION, KVM_GET_MP_STATE,
                            KVM_GET_VCPU_EVENTS});
  needs.to_set_up.AllowIoctlsOfType(KVMIO);
  needs.to_set_up.AllowFile("/dev/kvm", confine::FileAccess::kAll);
}

}  // namespace kvmcore
