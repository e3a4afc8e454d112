// File reads and writes through io_uring, for one thread.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

struct io_uring;      // NOLINT(readability-identifier-naming)
struct io_uring_sqe;  // NOLINT(readability-identifier-naming)

namespace kvmcore {

enum class Direction : uint8_t { kRead, kWrite };

struct Transfer {
  Direction direction;
  int fd;
  uint64_t offset;
  std::span<const iovec> buffers;  // The list, too, lasts until the transfer ends.
};

// Nothing may be in flight when it is destroyed.
class IoRing {
 public:
  // Hears whether every byte was moved.
  using Done = std::function<void(bool)>;

  // Null where io_uring is absent or forbidden, as it is in many containers.
  static std::unique_ptr<IoRing> Create(unsigned depth);
  ~IoRing();

  // Readable when there is something to reap.
  int fd() const;

  bool full() const { return broken_ || free_callbacks_.empty(); }
  // Queues a transfer, in a ring that is not full.
  void Queue(const Transfer& transfer, Done done);
  // Submits what is queued, and calls back for what has ended. Returns whether to call it again
  // without waiting.
  bool Advance();

  // True while no transfer is queued or in flight.
  bool can_read_cached() const { return !broken_ && free_callbacks_.size() == callbacks_.size(); }
  // Makes up to a ring's worth of reads without waiting for a disk, and returns how many, from the
  // first on, were whole. All have ended by then.
  size_t ReadCached(std::span<const Transfer> reads);

 private:
  struct Callback {
    Done done;
    int64_t size = 0;
  };

  IoRing(std::unique_ptr<io_uring> ring, unsigned depth);

  // Returns its entry in the ring.
  io_uring_sqe& Prepare(const Transfer& transfer, uint64_t tag);
  void Submit();
  void Finish(size_t callback, int result);

  const std::unique_ptr<io_uring> ring_;
  std::vector<size_t> unsubmitted_;  // Their callbacks, oldest first.
  bool broken_ = false;              // Submitting was refused, as by a seccomp filter.
  std::vector<Callback> callbacks_;
  std::vector<size_t> free_callbacks_;
};

}  // namespace kvmcore
