#include "kvmcore/kvm/kvm.h"

#include <fcntl.h>

#include "base/ioctl.h"
#include "kvm/uapi.h"

namespace kvmcore {

absl::StatusOr<Kvm> Kvm::Open(const std::filesystem::path& device) {
  Fd fd(open(device.c_str(), O_RDWR | O_CLOEXEC));
  if (!fd) {
    const absl::Status error = ErrnoError("cannot open {}", device.native());
    return WithCure(error, absl::IsPermissionDenied(error)
                               ? "join its group (sudo usermod -aG kvm $USER) and log in again"
                               : "turn on virtualization in the firmware, or nested virtualization "
                                 "in the hypervisor, and load KVM's module");
  }
  if (IOCTL(fd.get(), KVM_GET_API_VERSION).value_or(0) != KVM_API_VERSION) {
    return FailedPrecondition("{} is not a KVM device of API version {}", device.native(),
                              KVM_API_VERSION);
  }
  return Kvm(std::move(fd));
}

uint32_t Kvm::Capability(int capability) const {
  return IOCTL(fd(), KVM_CHECK_EXTENSION, uint64_t(capability)).value_or(0);
}

uint32_t Kvm::max_vcpus() const { return Capability(KVM_CAP_MAX_VCPUS); }
uint32_t Kvm::max_slots() const { return Capability(KVM_CAP_NR_MEMSLOTS); }

}  // namespace kvmcore
