// The device's side of a split virtqueue (2.7). For the device's thread.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/bits.h"
#include "devices/virtio/counters.h"
#include "devices/virtio/descriptors.h"
#include "devices/virtio/in_place.h"
#include "devices/virtio/page_gate.h"
#include "devices/virtio/state.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::virtio {

// No more requests are taken while those in flight hold this much. Pins count against a pager's
// limit, so under one it is less.
inline constexpr uint64_t kBytesInFlight = 32_MiB;
inline constexpr uint64_t kPagedBytesInFlight = 2_MiB;
// Those, one more chain, which is pinned twice as its pages arrive, and the rings.
inline constexpr uint64_t kMaxPinnedByQueue = kBytesInFlight + 2 * kMaxChainBytes + 1_MiB;

class Queue final : public VirtioQueue {
 public:
  struct Callbacks {
    std::function<void()> interrupt;
    std::function<void(const absl::Status&)> fail;
    std::function<void()> wake;  // From any thread: pages have arrived.
    Counters* counters = nullptr;
  };

  // Every queue that a device is given is one of these.
  static Queue& Of(VirtioQueue& queue) { return static_cast<Queue&>(queue); }

  Queue(GuestMemory& memory, Pager* pager, QueueState state, uint64_t features, uint64_t max_bytes,
        Callbacks callbacks);

  std::optional<VirtioChain> Pop() override { return Take(nullptr); }
  std::optional<VirtioChain> PopRanges(std::vector<GuestRange>& ranges) override {
    return Take(&ranges);
  }
  std::optional<size_t> Backlog() override;
  void PutBack(VirtioChain chain) override;
  void Push(VirtioChain chain, uint32_t written) override;
  void Publish() override;
  uint16_t size() const override { return state_.size; }

  // Offers `server` the next few requests, up to one that is large, and returns how many it
  // answered. Under a pager, where only a pin keeps a page present, it offers none.
  size_t ServeInPlace(InPlaceServer& server);

  // A turn takes at most a ring's worth, so that a busy driver cannot keep the thread to itself.
  // Returns whether to have another without waiting.
  bool EndTurn();
  // From now on it takes no request and writes nothing.
  void Stop() { usable_ = false; }
  const QueueState& state() const { return state_; }  // As it began.
  // As in `QueueState`.
  uint16_t position() const { return next_used_; }
  std::vector<uint16_t> unanswered() const;

 private:
  using Taken = absl::StatusOr<std::optional<VirtioChain>>;

  GuestRange Table() const;
  // Each ring has flags, an index, its entries and an event index.
  GuestAddress Available(uint64_t entry) const {
    return GuestAddress(state_.available + 4 + 2 * entry);
  }
  GuestAddress AvailableIndex() const { return GuestAddress(state_.available + 2); }
  GuestAddress Used(uint64_t entry) const { return GuestAddress(state_.used + 4 + 8 * entry); }

  bool HasRoom() const;
  std::optional<VirtioChain> Take(std::vector<GuestRange>* ranges);
  Taken TryTake(std::vector<GuestRange>* ranges);
  absl::StatusOr<size_t> TryServeInPlace(InPlaceServer& server);
  // Finds the request that has `ahead` others before it. False if it is too large.
  absl::StatusOr<bool> Locate(const MemoryView& memory, size_t ahead, InPlaceRequest& request);
  absl::Status PinRings();
  absl::StatusOr<std::optional<size_t>> TryBacklog();
  absl::Status AskForNotification(const MemoryView& memory);
  absl::StatusOr<bool> HasRequest(const MemoryView& memory);
  absl::StatusOr<uint16_t> NextHead(const MemoryView& memory) const;
  void MoveOn();
  // False if the gate closed.
  absl::StatusOr<bool> ReadBuffers(const MemoryView& memory, uint16_t head);
  absl::StatusOr<bool> PinBuffers(VirtioChain& chain);
  absl::StatusOr<bool> WantsInterrupt(const MemoryView& memory, uint16_t before) const;

  absl::Status AddUsed(const MemoryView& memory, uint16_t head, uint64_t offered, uint32_t written);
  void Release(const VirtioChain& chain);
  void Check(const absl::Status& status);

  GuestMemory& memory_;
  const QueueState state_;
  const uint64_t features_;
  const uint64_t max_bytes_;
  const uint64_t page_size_ = HostPageSize();
  const Callbacks callbacks_;
  PageGate gate_;

  bool usable_ = state_.ready;
  std::vector<Pin> rings_;
  std::vector<Pin> arriving_;  // Held for the next try at the request that closed the gate.
  Buffers buffers_;
  std::vector<InPlaceRequest> in_place_;  // Kept only to save making them.

  std::vector<uint16_t> in_flight_;  // The heads of the chains that the device holds.
  // Those that come before the ring's, the next one last.
  std::vector<uint16_t> put_back_{state_.unanswered.rbegin(), state_.unanswered.rend()};
  uint16_t next_available_ = state_.position + put_back_.size();
  uint16_t known_available_ = next_available_;  // The driver's index, when it was last read.
  uint16_t next_used_ = state_.position;
  uint16_t published_ = state_.position;
  uint64_t bytes_in_flight_ = 0;
  uint32_t taken_this_turn_ = 0;
  bool held_back_ = false;
};

}  // namespace kvmcore::virtio
