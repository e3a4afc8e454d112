#include "paging/paged_region.h"

#include <sys/mman.h>

#include "base/status.h"

namespace kvmcore {
namespace {

void Drop(std::byte* pages, uint64_t size) { madvise(pages, size, MADV_DONTNEED); }

}  // namespace

absl::StatusOr<PagedRegion> PagedRegion::Create(uint64_t size, bool allow_move) {
  ASSIGN_OR_RETURN(Userfaultfd userfaultfd, Userfaultfd::Open());
  PagedRegion region(std::move(userfaultfd));
  region.can_move_ = allow_move && region.userfaultfd_.can_move();
  // Base pages, or the kernel would clear a huge page for every write fault and then throw it away.
  // Huge pages that we move in stay huge regardless.
  for (HostMemory* area : {&region.guest_, &region.staging_}) {
    ASSIGN_OR_RETURN(*area, MapEmpty(size, PageSize::kBase));
    RETURN_IF_ERROR(region.userfaultfd_.Register(area->range()));
  }
  for (HostMemory* area : {&region.zeros_, &region.transit_}) {
    ASSIGN_OR_RETURN(*area, MapEmpty(HugePageSize(), PageSize::kBase));
  }
  return region;
}

PageRun PagedRegion::RunOf(HostRange range) const {
  const HostAddress base = guest_.range().start;
  const uint64_t first = (range.start - base) / HostPageSize();
  return {first, DivideUp(range.end() - base, HostPageSize()) - first};
}

absl::Status PagedRegion::Copy(PageRun run, const std::byte* from) const {
  return userfaultfd_.Copy(RangeOf(run), from);
}

absl::Status PagedRegion::AdoptHugePage(PageRun block, std::byte* from) const {
  // A fault in the block has left an empty page table there, which would make the move split the
  // page. Linux 6.14 and later free it here.
  DropResident(block);
  return Take(block, from);
}

absl::Status PagedRegion::Unstage(PageRun run) const { return Take(run, Staged(run).data()); }

absl::Status PagedRegion::Take(PageRun run, std::byte* from) const {
  const HostRange to = RangeOf(run);
  uint64_t moved = 0;
  if (can_move_) {
    ASSIGN_OR_RETURN(moved, userfaultfd_.Move(to, from));
    if (moved == to.size) return absl::OkStatus();
  }
  RETURN_IF_ERROR(userfaultfd_.Copy({to.start + moved, to.size - moved}, from + moved));
  Drop(from, to.size);
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PagedRegion::Stage(PageRun run) const {
  std::byte* from = guest_.data() + run.offset();
  const HostRange to = {AddressOf(Staged(run).data()), run.bytes()};
  if (can_move_) {
    ASSIGN_OR_RETURN(const uint64_t moved, userfaultfd_.Move(to, from));
    return moved / HostPageSize();
  }
  // Remapping straight into the staging area would spend one of the process's mappings on each run.
  if (mremap(from, to.size, to.size, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
             transit_.data()) == MAP_FAILED) {
    return ErrnoError("cannot take pages out of guest memory");
  }
  RETURN_IF_ERROR(userfaultfd_.Copy(to, transit_.data()));
  Drop(transit_.data(), to.size);
  return run.count;
}

void PagedRegion::DropResident(PageRun run) const {
  Drop(guest_.data() + run.offset(), run.bytes());
}
void PagedRegion::DropStaged(PageRun run) const { Drop(Staged(run).data(), run.bytes()); }

}  // namespace kvmcore
