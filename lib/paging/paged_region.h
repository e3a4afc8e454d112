// The guest's mapping, its staging area, and the ways in which pages move between them. The staging
// area is as large as the mapping, but only addresses: each page has its own place there.
// For the pager's thread.
#pragma once

#include <cstddef>
#include <span>

#include <absl/status/statusor.h>

#include "kvmcore/memory/host_memory.h"
#include "paging/page_table.h"
#include "paging/userfaultfd.h"

namespace kvmcore {

class PagedRegion {
 public:
  static absl::StatusOr<PagedRegion> Create(uint64_t size, bool allow_move);

  const Userfaultfd& userfaultfd() const { return userfaultfd_; }
  bool can_move() const { return can_move_; }
  const HostMemory& host() const { return guest_; }
  HostRange RangeOf(PageRun run) const {
    return {guest_.range().start + run.offset(), run.bytes()};
  }
  // The pages that `range`, which lies in the guest's mapping, touches.
  PageRun RunOf(HostRange range) const;
  uint64_t PageOf(HostAddress address) const { return RunOf({address, 1}).first; }
  std::span<std::byte> Staged(PageRun run) const {
    return {staging_.data() + run.offset(), run.bytes()};
  }

  // These put pages in the guest's mapping, and wake whoever waits for them. A run lies within one
  // block.
  absl::Status Copy(PageRun run, const std::byte* from) const;
  absl::Status Zero(PageRun run) const { return Copy(run, zeros_.data()); }
  // Takes over the huge page at `from`, which is then empty. Needs `can_move()`.
  absl::Status AdoptHugePage(PageRun block, std::byte* from) const;
  absl::Status Unstage(PageRun run) const;

  // The most to stage or unstage at once. Without `can_move()` they exist twice for a moment.
  uint64_t max_transfer() const { return can_move_ ? ~uint64_t{0} : 32; }
  // Returns how many pages it took out: the next, if any, is held by the kernel.
  absl::StatusOr<uint64_t> Stage(PageRun run) const;

  void DropResident(PageRun run) const;
  void DropStaged(PageRun run) const;

 private:
  explicit PagedRegion(Userfaultfd userfaultfd) : userfaultfd_(std::move(userfaultfd)) {}

  // Moves what can be moved and copies the rest, leaving `from` empty.
  absl::Status Take(PageRun run, std::byte* from) const;

  Userfaultfd userfaultfd_;
  bool can_move_ = false;
  HostMemory guest_;
  HostMemory staging_;
  HostMemory zeros_;
  HostMemory transit_;
};

}  // namespace kvmcore
