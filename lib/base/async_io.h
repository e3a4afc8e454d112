// File I/O that does not wait: through io_uring where it can, and otherwise on threads. For the one
// thread that drains the mailbox. Jobs end there, and never before they have been started.
#pragma once

#include <memory>

#include "base/io_ring.h"
#include "base/mailbox.h"
#include "base/worker_pool.h"

namespace kvmcore {

class IoJob {
 public:
  virtual ~IoJob() = default;
  // Does all of the job, on a thread that may block.
  virtual absl::Status Run() = 0;
  virtual void End(const absl::Status& result) = 0;
  // For a job that was started with a transfer. It comes before `Run`, which follows unless
  // `whole`.
  virtual void OnTransferEnd(bool /*whole*/) {}
};

// Must be idle when it is destroyed.
class AsyncIo {
 public:
  AsyncIo(Mailbox& mailbox, bool allow_io_uring, size_t max_threads = SIZE_MAX)
      : mailbox_(mailbox),
        ring_(allow_io_uring ? IoRing::Create(kRingDepth) : nullptr),
        workers_(max_threads) {}

  void Start(std::unique_ptr<IoJob> job);
  // For a job that is this transfer, whose buffers it keeps. The ring is only the fast path: if it
  // falls short, `Run` either finishes the job or explains the failure.
  void Start(std::unique_ptr<IoJob> job, const Transfer& transfer);

  // Call `Advance` after starting transfers, and when `fd()`, which may be -1, is readable. It
  // returns whether anything happened.
  int fd() const { return ring_ ? ring_->fd() : -1; }
  bool Advance() { return ring_ && ring_->Advance(); }

  // As `IoRing` has them.
  bool can_read_cached() const { return ring_ && ring_->can_read_cached(); }
  size_t ReadCached(std::span<const Transfer> reads) { return ring_->ReadCached(reads); }

  bool idle() const { return in_flight_ == 0; }

 private:
  static constexpr unsigned kRingDepth = 256;

  Mailbox& mailbox_;
  const std::unique_ptr<IoRing> ring_;
  WorkerPool workers_;
  size_t in_flight_ = 0;
};

}  // namespace kvmcore
