#include "memory/pin_table.h"

#include <absl/container/inlined_vector.h>

#include "base/status.h"
#include "kvmcore/base/units.h"
#include "memory/pieces.h"

namespace kvmcore {

struct PinnedRange {
  ~PinnedRange() {
    if (table == nullptr) return;
    const MutexLock lock(table->mutex_);
    table->bytes_ -= size;
  }

  PinTable* table = nullptr;
  uint64_t size = 0;
  absl::InlinedVector<iovec, 1> buffers;
  absl::InlinedVector<HostMemory, 1> mappings;
};

absl::StatusOr<Pin> PinTable::Acquire(const SlotSet& slots, GuestRange range, Access access) {
  auto pinned = std::make_unique<PinnedRange>();
  RETURN_IF_ERROR(ForEachPiece(slots, range, access, [&](const Piece& piece) {
    pinned->buffers.push_back({piece.bytes.data(), piece.bytes.size()});
    pinned->mappings.push_back(piece.slot->host);
  }));

  const MutexLock lock(mutex_);
  if (range.size > max_bytes_ - bytes_) {
    return ResourceExhausted("cannot pin {} more: {} of at most {} are pinned",
                             FormatSize(range.size), FormatSize(bytes_), FormatSize(max_bytes_));
  }
  bytes_ += range.size;
  pinned->table = this;
  pinned->size = range.size;
  return Pin(std::move(pinned));
}

Pin::Pin(std::unique_ptr<PinnedRange> pinned) : pinned_(std::move(pinned)) {}
Pin::Pin(Pin&&) noexcept = default;
Pin& Pin::operator=(Pin&&) noexcept = default;
Pin::~Pin() = default;

std::span<const iovec> Pin::buffers() const { return pinned_->buffers; }

}  // namespace kvmcore
