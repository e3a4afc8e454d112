// Calls sources without waiting for them: through io_uring where it can, and otherwise on threads.
// For the pager's thread, where the callbacks run too, never before the call has returned.
#pragma once

#include <functional>
#include <memory>

#include "base/io_ring.h"
#include "base/mailbox.h"
#include "base/worker_pool.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {

class SourceIo {
 public:
  using Done = std::function<void(const absl::Status&)>;

  SourceIo(Mailbox& mailbox, bool allow_io_uring)
      : mailbox_(mailbox), ring_(allow_io_uring ? IoRing::Create(kRingDepth) : nullptr) {}

  void Read(PageSource& source, uint64_t offset, std::span<std::byte> pages, Done done);
  void Write(PageStore& store, uint64_t offset, std::span<std::byte> pages, Done done);
  void Forget(PageStore& store, uint64_t offset, uint64_t size, Done done);

  // Call `Advance` after starting transfers, and when `fd()`, which may be -1, is readable. It
  // returns whether anything happened.
  int fd() const { return ring_ ? ring_->fd() : -1; }
  bool Advance() { return ring_ && ring_->Advance(); }
  bool idle() const { return in_flight_ == 0; }

 private:
  static constexpr unsigned kRingDepth = 256;

  template <typename Call>
  void Transfer(Direction direction, int fd, uint64_t offset, std::span<std::byte> pages, Call call,
                Done done);
  void OnThread(std::function<absl::Status()> call, Done done);

  Mailbox& mailbox_;
  const std::unique_ptr<IoRing> ring_;
  WorkerPool workers_;
  size_t in_flight_ = 0;
};

}  // namespace kvmcore
