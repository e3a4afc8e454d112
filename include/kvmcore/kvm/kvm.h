// The host's KVM. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore {

class Kvm {
 public:
  // An error says how to get access.
  static absl::StatusOr<Kvm> Open(const std::filesystem::path& device = "/dev/kvm");

  // What KVM_CHECK_EXTENSION says of a KVM_CAP_* value; 0 means absent.
  uint32_t Capability(int capability) const;
  // Of one VM.
  uint32_t max_vcpus() const;
  uint32_t max_slots() const;

  // For ioctls that have no wrapper here.
  int fd() const { return fd_.get(); }

 private:
  explicit Kvm(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace kvmcore
