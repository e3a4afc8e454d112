#include "memory/pin_table.h"

#include <absl/container/inlined_vector.h>

#include "base/status.h"
#include "kvmcore/base/units.h"
#include "memory/pieces.h"

namespace kvmcore {

struct PinnedRange {
  // What a pin holds in one slot.
  struct Part {
    HostMemory bytes;
  };

  ~PinnedRange() {
    if (table != nullptr) table->Release(*this);
  }

  PinTable* table = nullptr;
  uint64_t size = 0;
  Access access = Access::kRead;
  absl::InlinedVector<Part, 1> parts;
  absl::InlinedVector<iovec, 1> buffers;
};

absl::StatusOr<Pin> PinTable::Acquire(GuestRange range, Access access) {
  auto pinned = std::make_unique<PinnedRange>();
  {
    const ReadSection section = slots_.Enter();
    RETURN_IF_ERROR(ForEachPiece(slots_.active(), range, access, [&](const Piece& piece) {
      const SlotNode& slot = *piece.slot;
      const uint64_t offset = piece.bytes.data() - slot.host.data();
      pinned->parts.push_back({slot.host.Slice(offset, piece.bytes.size())});
      pinned->buffers.push_back({piece.bytes.data(), piece.bytes.size()});
    }));
  }

  const MutexLock lock(mutex_);
  if (range.size > max_bytes_ - bytes_) {
    return ResourceExhausted("cannot pin {} more: {} of at most {} are pinned",
                             FormatSize(range.size), FormatSize(bytes_), FormatSize(max_bytes_));
  }
  bytes_ += range.size;
  pinned->table = this;
  pinned->size = range.size;
  pinned->access = access;
  return Pin(std::move(pinned));
}

void PinTable::Release(PinnedRange& pinned) {
  if (pinned.access == Access::kWrite) {
    // The slots are looked up afresh: under the pin they may have moved, begun logging or been
    // replaced.
    const ReadSection section = slots_.Enter();
    for (const PinnedRange::Part& part : pinned.parts)
      slots_.active().MarkDirty(part.bytes.range());
  }
  const MutexLock lock(mutex_);
  bytes_ -= pinned.size;
}

Pin::Pin(std::unique_ptr<PinnedRange> pinned) : pinned_(std::move(pinned)) {}
Pin::Pin(Pin&&) noexcept = default;
Pin& Pin::operator=(Pin&&) noexcept = default;
Pin::~Pin() = default;

std::span<const iovec> Pin::buffers() const { return pinned_->buffers; }

}  // namespace kvmcore
