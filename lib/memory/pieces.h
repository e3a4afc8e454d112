// The bounds check behind every host access: cuts a guest range at slot borders.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/status.h"
#include "kvmcore/memory/pin.h"
#include "memory/slot_set.h"

namespace kvmcore {

// Visits the pieces of `range` in order if all of it allows `access`, and otherwise none.
template <typename Visitor>
absl::Status ForEachPiece(const SlotSet& slots, GuestRange range, Access access,
                          const Visitor& visit) {
  const auto piece_at = [&](uint64_t done) {
    Piece piece = slots.Translate(range.start + done);
    piece.bytes = piece.bytes.first(std::min<uint64_t>(piece.bytes.size(), range.size - done));
    return piece;
  };
  for (uint64_t done = 0; done < range.size;) {
    const Piece piece = piece_at(done);
    if (piece.bytes.empty()) [[unlikely]] {
      return OutOfRange("cannot access {}: no guest memory at {}", range, range.start + done);
    }
    if (access == Access::kWrite && piece.slot->flags.read_only) {
      return PermissionDenied("cannot write {}: {} is read-only", range, piece.slot->range());
    }
    if (piece.bytes.size() == range.size) {  // The usual case needs no second pass.
      visit(piece);
      return absl::OkStatus();
    }
    done += piece.bytes.size();
  }
  for (uint64_t done = 0; done < range.size;) {
    const Piece piece = piece_at(done);
    visit(piece);
    done += piece.bytes.size();
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
