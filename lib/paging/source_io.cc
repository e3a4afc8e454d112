#include "paging/source_io.h"

#include <utility>

namespace kvmcore {

void SourceIo::Read(PageSource& source, uint64_t offset, std::span<std::byte> pages, Done done) {
  Transfer(
      Direction::kRead, source.fd(), offset, pages,
      [=, &source] { return source.Read(offset, pages); }, std::move(done));
}

void SourceIo::Write(PageStore& store, uint64_t offset, std::span<std::byte> pages, Done done) {
  Transfer(
      Direction::kWrite, store.fd(), offset, pages,
      [=, &store] { return store.Write(offset, pages); }, std::move(done));
}

void SourceIo::Forget(PageStore& store, uint64_t offset, uint64_t size, Done done) {
  const auto call = [=, &store] {
    store.Forget(offset, size);
    return absl::OkStatus();
  };
  OnThread(call, std::move(done));
}

// The ring is only the fast path. Whatever falls short there goes to the source itself, which
// either finishes it or explains the failure in its own words.
template <typename Call>
void SourceIo::Transfer(Direction direction, int fd, uint64_t offset, std::span<std::byte> pages,
                        Call call, Done done) {
  if (!ring_ || fd < 0 || ring_->full()) {
    OnThread(call, std::move(done));
    return;
  }
  ++in_flight_;
  ring_->Queue(direction, fd, offset, pages, [=, this, done = std::move(done)](int result) {
    --in_flight_;
    if (std::cmp_equal(result, pages.size())) {
      done(absl::OkStatus());
    } else {
      OnThread(call, done);
    }
  });
}

void SourceIo::OnThread(std::function<absl::Status()> call, Done done) {
  // The callback, and whatever it owns, stays with the pager's thread.
  struct Pending {
    Done done;
    absl::Status status;
  };
  auto* pending = new Pending{std::move(done), {}};
  const auto report = [this, pending] {
    mailbox_.Post([this, pending] {
      --in_flight_;
      const std::unique_ptr<Pending> ended(pending);
      ended->done(ended->status);
    });
  };
  ++in_flight_;
  const absl::Status started =
      workers_.Run({[pending, call = std::move(call)] { pending->status = call(); }, report});
  if (started.ok()) return;
  pending->status = started;
  report();
}

}  // namespace kvmcore
