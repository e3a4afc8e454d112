// A userfaultfd that also hears of the kernel's faults, as KVM needs. Thread-safe.
#pragma once

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>

#include <cstddef>
#include <cstdint>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"
#include "kvmcore/base/fd.h"

namespace kvmcore {

// Newer than Debian 12's headers. The argument has the layout of UFFDIO_COPY's.
inline constexpr uint64_t kUffdioMove = _IOWR(UFFDIO, 0x05, uffdio_copy);

class Userfaultfd {
 public:
  static absl::StatusOr<Userfaultfd> Open(uint64_t features = 0);

  int fd() const { return fd_.get(); }
  bool can_move() const { return can_move_; }  // Linux 6.8 and later.

  // Touching a missing page in `range` then waits for us.
  absl::Status Register(HostRange range) const;
  // Lets every fault in `range`, waiting or to come, find zeros.
  void Unregister(HostRange range) const;

  // Reports a batch of the faults that have not been read yet, without waiting. False if none.
  bool ReadFaults(absl::FunctionRef<void(HostAddress)> on_fault) const;

  // These fill missing pages of a registered range, and wake whoever waits for them.
  absl::Status Copy(HostRange to, const std::byte* from) const;
  // Returns the bytes moved. It stops short at a page that the kernel is holding on to.
  absl::StatusOr<uint64_t> Move(HostRange to, const std::byte* from) const;

  void Wake(HostRange range) const;

 private:
  Userfaultfd(Fd fd, bool can_move) : fd_(std::move(fd)), can_move_(can_move) {}

  Fd fd_;
  bool can_move_;
};

}  // namespace kvmcore
