#include "devices/virtio/discard.h"

#include <sys/mman.h>

#include "base/bits.h"
#include "base/status.h"
#include "memory/internals.h"

namespace kvmcore::virtio {
namespace {

// The part of `range` that lies in its first slot. The handle keeps it mapped, as a pin would, but
// a pager does not discard what is pinned.
absl::StatusOr<HostMemory> FirstPiece(const GuestMemory& memory, GuestRange range) {
  const MemoryView view = memory.View();
  const Slot* slot = view.Find(FrameOf(range.start));
  if (slot == nullptr || slot->flags.read_only || slot->flags.kvm_only) {
    return OutOfRange("cannot discard {}: it is not RAM", range);
  }
  return slot->host.Slice(range.start - slot->address, range.size);
}

}  // namespace

ManagedMemory ManagedMemory::Of(Pager* pager) {
  if (pager == nullptr) return {};
  return {.range = pager->host().range(), .discard = std::bind_front(&Pager::Discard, pager)};
}

absl::Status DiscardRange(GuestMemory& memory, const ManagedMemory& managed, GuestRange range) {
  while (range.size != 0) {
    ASSIGN_OR_RETURN(const HostMemory piece, FirstPiece(memory, range));
    range = {range.start + piece.size(), range.size - piece.size()};
    const uint64_t start = piece.range().start.value();
    const uint64_t lead = AlignUp(start, HostPageSize()) - start;
    if (piece.size() < lead + HostPageSize()) continue;
    RETURN_IF_ERROR(DiscardPages(
        memory, managed, piece.Slice(lead, AlignDown(piece.size() - lead, HostPageSize()))));
  }
  return absl::OkStatus();
}

absl::Status DiscardPages(GuestMemory& memory, const ManagedMemory& managed,
                          const HostMemory& pages) {
  if (managed.range.Contains(pages.range().start)) return managed.discard(pages.range());
  madvise(pages.data(), pages.size(), MADV_DONTNEED);  // Locked pages stay.
  MemoryInternals::MarkDirty(memory, pages.range());
  return absl::OkStatus();
}

}  // namespace kvmcore::virtio
