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
#include "kvmcore/memory/host_memory.h"

namespace kvmcore {

// Newer than Debian 12's headers. The argument has the layout of UFFDIO_COPY's.
inline constexpr uint64_t kUffdioMove = _IOWR(UFFDIO, 0x05, uffdio_copy);

// Memory with no page present, whose pages can be moved and dropped.
absl::StatusOr<HostMemory> MapEmpty(uint64_t size, PageSize pages);

class Userfaultfd {
 public:
  static absl::StatusOr<Userfaultfd> Open(uint64_t features = 0);

  int fd() const { return fd_.get(); }
  bool can_move() const;        // Linux 6.8 and later.
  bool can_map_cached() const;  // `Mode::kUnmapped`.
  bool can_map_singly() const;  // `Mode::kMapSingly`. On arm64, Linux 6.10 and later.

  enum class Mode : uint8_t {
    kMissing,    // Touching a missing page waits for us.
    kUnmapped,   // In a mapping of tmpfs, so does touching a page that only the file has.
    kMapSingly,  // Nothing waits, but the kernel no longer maps a touched page's neighbours.
  };
  absl::Status Register(HostRange range, Mode mode = Mode::kMissing) const;
  // Leaves every fault in `range`, waiting or to come, to the kernel. It fills a hole with zeros.
  absl::Status Unregister(HostRange range) const;

  // Reports a batch of the faults that have not been read yet, without waiting. False if none.
  bool ReadFaults(absl::FunctionRef<void(HostAddress)> on_fault) const;

  // These fill missing pages of a registered range, and wake whoever waits for them.
  absl::Status Copy(HostRange to, const std::byte* from) const;
  // Returns the bytes moved. It stops short at a page that the kernel is holding on to.
  absl::StatusOr<uint64_t> Move(HostRange to, const std::byte* from) const;

  // These three pass over pages that are mapped already. The last maps the file's own pages.
  absl::Status CopyWhereAbsent(HostRange to, const std::byte* from) const;
  absl::Status ZeroWhereAbsent(HostRange to) const;
  absl::Status MapCachedWhereAbsent(HostRange to) const;

  void Wake(HostRange range) const;

 private:
  Userfaultfd(Fd fd, uint64_t features) : fd_(std::move(fd)), features_(features) {}

  Fd fd_;
  uint64_t features_;
};

}  // namespace kvmcore
