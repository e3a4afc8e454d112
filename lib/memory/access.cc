// Checked access to a guest's bytes, through a view or in a section of its own.
#include <atomic>
#include <cstring>

#include "kvmcore/memory/guest_memory.h"
#include "memory/failure_latch.h"
#include "memory/pieces.h"
#include "memory/slot_table.h"

namespace kvmcore {
namespace {

// The general cases stay out of line, so that the usual one, inside a single slot, is short.
[[gnu::noinline]] absl::Status ReadPieces(const SlotSet& slots, GuestAddress address,
                                          std::span<std::byte> bytes) {
  std::byte* next = bytes.data();
  return ForEachPiece(slots, {address, bytes.size()}, Access::kRead,
                      [&](const Piece& piece) { next = std::ranges::copy(piece.bytes, next).out; });
}

[[gnu::noinline]] absl::Status WritePieces(const SlotSet& slots, GuestAddress address,
                                           std::span<const std::byte> bytes) {
  const std::byte* next = bytes.data();
  return ForEachPiece(slots, {address, bytes.size()}, Access::kWrite, [&](const Piece& piece) {
    std::memcpy(piece.bytes.data(), next, piece.bytes.size());
    piece.slot->MarkDirty(piece.bytes);
    next += piece.bytes.size();
  });
}

[[gnu::noinline]] absl::Status WhyNot(const SlotSet& slots, GuestRange range, Access access) {
  return ForEachPiece(slots, range, access, [](const Piece&) {});
}

// Devices mostly move single words, for which a call to memcpy would cost more than the copy.
inline void Copy(std::byte* to, const std::byte* from, size_t size) {
  if (size == sizeof(uint64_t)) {
    std::memcpy(to, from, sizeof(uint64_t));
  } else {
    std::memcpy(to, from, size);
  }
}

[[gnu::always_inline]] inline absl::Status ReadFrom(const SlotSet& slots, GuestAddress address,
                                                    std::span<std::byte> bytes) {
  const Piece piece = slots.Translate(address);
  if (bytes.empty() || bytes.size() > piece.bytes.size()) return ReadPieces(slots, address, bytes);
  Copy(bytes.data(), piece.bytes.data(), bytes.size());
  return absl::OkStatus();
}

[[gnu::always_inline]] inline absl::Status WriteTo(const SlotSet& slots, GuestAddress address,
                                                   std::span<const std::byte> bytes) {
  const Piece piece = slots.Translate(address);
  if (bytes.empty() || bytes.size() > piece.bytes.size() || piece.slot->flags.read_only) {
    return WritePieces(slots, address, bytes);
  }
  Copy(piece.bytes.data(), bytes.data(), bytes.size());
  piece.slot->MarkDirty(piece.bytes.first(bytes.size()));
  return absl::OkStatus();
}

// Runs `operation` on a word, which being aligned cannot cross a slot border.
template <typename T, typename Operation>
absl::Status Atomically(const SlotSet& slots, const FailureLatch& latch, GuestAddress address,
                        Access access, const Operation& operation) {
  if (!IsAligned(address.value(), sizeof(T))) {
    return InvalidArgument("{}-byte atomic access at {} is misaligned", sizeof(T), address);
  }
  const Piece piece = slots.Translate(address);
  if (piece.bytes.empty() || (access == Access::kWrite && piece.slot->flags.read_only))
    return WhyNot(slots, {address, sizeof(T)}, access);
  operation(std::atomic_ref(*reinterpret_cast<T*>(piece.bytes.data())));
  if (access == Access::kWrite) piece.slot->MarkDirty(piece.bytes.first(sizeof(T)));
  return latch.Check();
}

}  // namespace

absl::Status GuestMemory::Read(GuestAddress address, std::span<std::byte> bytes) const {
  const ReadSection section = slots_->Enter();
  RETURN_IF_ERROR(ReadFrom(slots_->active(), address, bytes));
  return latch_->Check();
}

absl::Status GuestMemory::Write(GuestAddress address, std::span<const std::byte> bytes) {
  const ReadSection section = slots_->Enter();
  RETURN_IF_ERROR(WriteTo(slots_->active(), address, bytes));
  return latch_->Check();
}

absl::Status MemoryView::Read(GuestAddress address, std::span<std::byte> bytes) const {
  RETURN_IF_ERROR(ReadFrom(set_, address, bytes));
  return latch_.Check();
}

absl::Status MemoryView::Write(GuestAddress address, std::span<const std::byte> bytes) const {
  RETURN_IF_ERROR(WriteTo(set_, address, bytes));
  return latch_.Check();
}

std::span<const std::byte> MemoryView::Translate(GuestAddress address) const {
  return set_.Translate(address).bytes;
}

template <GuestWord T>
absl::StatusOr<T> MemoryView::Load(GuestAddress address) const {
  T value = 0;
  RETURN_IF_ERROR(Atomically<T>(set_, latch_, address, Access::kRead,
                                [&](auto word) { value = word.load(std::memory_order_acquire); }));
  return value;
}

template <GuestWord T>
absl::Status MemoryView::Store(GuestAddress address, T value) const {
  return Atomically<T>(set_, latch_, address, Access::kWrite,
                       [&](auto word) { word.store(value, std::memory_order_release); });
}

template <GuestWord T>
absl::StatusOr<T> MemoryView::CompareExchange(GuestAddress address, T expected, T desired) const {
  RETURN_IF_ERROR(Atomically<T>(set_, latch_, address, Access::kWrite, [&](auto word) {
    word.compare_exchange_strong(expected, desired);
  }));
  return expected;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INSTANTIATE(T)                                             \
  template absl::StatusOr<T> MemoryView::Load(GuestAddress) const; \
  template absl::Status MemoryView::Store(GuestAddress, T) const;  \
  template absl::StatusOr<T> MemoryView::CompareExchange(GuestAddress, T, T) const
// NOLINTEND(bugprone-macro-parentheses)
INSTANTIATE(uint8_t);
INSTANTIATE(uint16_t);
INSTANTIATE(uint32_t);
INSTANTIATE(uint64_t);

}  // namespace kvmcore
