// A driver's side of a split virtqueue. Like a guest, it touches memory directly. It shares no
// definition with the device's side, so that the two check each other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kvmcore/base/address.h"

namespace kvmcore {

struct DriverBuffer {
  GuestRange range;
  bool writable = false;
};

class DriverRing {
 public:
  static constexpr uint16_t kSize = 256;
  static constexpr uint16_t kNext = 1;
  static constexpr uint16_t kWrite = 2;
  static constexpr uint16_t kIndirect = 4;

  struct Descriptor {
    uint64_t address;
    uint32_t length;
    uint16_t flags;
    uint16_t next;
  };
  struct Used {
    uint32_t head;
    uint32_t written;
  };
  template <typename Entry>
  struct alignas(4096) Ring {
    std::atomic<uint16_t> flags;
    std::atomic<uint16_t> index;
    std::array<Entry, kSize> entries;
    std::atomic<uint16_t> event;
  };
  struct Layout {
    std::array<Descriptor, kSize> table;
    Ring<uint16_t> available;
    Ring<Used> used;
    std::array<std::array<Descriptor, 8>, kSize> indirect;
  };

  DriverRing(std::byte* host, GuestAddress address)
      : layout(*reinterpret_cast<Layout*>(host)), address_(address), free_(kSize) {
    std::iota(free_.rbegin(), free_.rend(), 0);
  }

  uint64_t AddressOf(const void* part) const {
    return address_.value() + (kvmcore::AddressOf(part) - kvmcore::AddressOf(&layout));
  }

  // Returns the chain's head.
  uint16_t Add(std::span<const DriverBuffer> buffers, bool indirect) {
    const uint16_t head = Take();
    std::span<Descriptor> table = layout.table;
    uint16_t at = head;
    lengths_[head] = indirect ? 1 : buffers.size();
    if (indirect) {
      table = layout.indirect[head];
      layout.table[head] = {AddressOf(table.data()), static_cast<uint32_t>(16 * buffers.size()),
                            kIndirect, 0};
      at = 0;
    }
    for (const DriverBuffer& buffer : buffers) {
      const bool more = &buffer != &buffers.back();
      const uint16_t next = more && !indirect ? Take() : at + 1;
      table[at] = {buffer.range.start.value(), static_cast<uint32_t>(buffer.range.size),
                   static_cast<uint16_t>((more ? kNext : 0) | (buffer.writable ? kWrite : 0)),
                   next};
      at = next;
    }
    Offer(head);
    return head;
  }
  void Offer(uint16_t head) {
    layout.available.entries[offered_++ % kSize] = head;
    layout.available.index.store(offered_, std::memory_order_release);
  }

  // Whether the device asked to hear of what was offered since the last call.
  bool ShouldNotify() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint16_t fresh = offered_ - std::exchange(notified_, offered_);
    return static_cast<uint16_t>(offered_ - layout.used.event - 1) < fresh;
  }
  void AskForInterrupt() { layout.available.event = seen_; }

  std::optional<Used> Poll() {
    if (seen_ == known_used_) known_used_ = layout.used.index;
    if (seen_ == known_used_) return std::nullopt;
    const Used used = layout.used.entries[seen_++ % kSize];
    uint16_t at = used.head;
    for (int left = lengths_.at(used.head); left > 0; --left, at = layout.table[at].next) {
      free_.push_back(at);
    }
    return used;
  }

  Layout& layout;

 private:
  uint16_t Take() {
    const uint16_t index = free_.at(free_.size() - 1);
    free_.pop_back();
    return index;
  }

  const GuestAddress address_;
  std::vector<uint16_t> free_;
  std::array<uint16_t, kSize> lengths_{};
  uint16_t offered_ = 0;
  uint16_t notified_ = 0;
  uint16_t seen_ = 0;
  uint16_t known_used_ = 0;
};

}  // namespace kvmcore
