#include "devices/virtio/queue.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/bits.h"
#include "base/status.h"
#include "memory/internals.h"

namespace kvmcore::virtio {
namespace {

constexpr uint16_t kNoInterrupt = 1;

uint64_t SizeOf(std::span<const GuestRange> ranges) {
  uint64_t size = 0;
  for (const GuestRange& range : ranges) size += range.size;
  return size;
}

}  // namespace

Queue::Queue(GuestMemory& memory, Pager* pager, QueueState state, uint64_t features,
             uint64_t max_bytes, Callbacks callbacks)
    : memory_(memory),
      state_(std::move(state)),
      features_(features),
      max_bytes_(max_bytes),
      callbacks_(std::move(callbacks)),
      gate_(memory, pager, callbacks_.wake) {}

GuestRange Queue::Table() const {
  return {GuestAddress(state_.descriptors), state_.size * kDescriptorSize};
}

bool Queue::HasRoom() const {
  return in_flight_.size() < state_.size && bytes_in_flight_ < max_bytes_ &&
         taken_this_turn_ < state_.size;
}

bool Queue::EndTurn() {
  Publish();
  taken_this_turn_ = 0;
  return std::exchange(held_back_, false) && usable_ && HasRoom();
}

void Queue::Check(const absl::Status& status) {
  if (!status.ok()) callbacks_.fail(status);
}

std::optional<VirtioChain> Queue::Take(std::vector<GuestRange>* ranges) {
  if (!usable_ || !gate_.open()) return std::nullopt;
  Taken taken = TryTake(ranges);
  Check(taken.status());
  return std::move(taken).value_or(std::nullopt);
}

// Nothing moves on until the whole request is present, so a try that stops short is simply
// repeated.
Queue::Taken Queue::TryTake(std::vector<GuestRange>* ranges) {
  if (rings_.empty()) {
    RETURN_IF_ERROR(PinRings());
    if (!gate_.open()) return std::nullopt;
  }
  const std::vector<Pin> arrived = std::exchange(arriving_, {});
  const MemoryView memory = memory_.View();
  ASSIGN_OR_RETURN(const bool has_request, HasRequest(memory));
  if (!has_request) return std::nullopt;
  if (!HasRoom()) {
    held_back_ = true;
    return std::nullopt;
  }

  ASSIGN_OR_RETURN(const uint16_t head, NextHead(memory));
  VirtioChain chain(head);
  ASSIGN_OR_RETURN(bool present, ReadBuffers(memory, head));
  if (present && ranges == nullptr) {
    ASSIGN_OR_RETURN(present, PinBuffers(chain));
  }
  if (!present) return std::nullopt;
  if (ranges != nullptr) *ranges = buffers_.ranges;
  arriving_.clear();
  MoveOn();
  in_flight_.push_back(head);
  ++taken_this_turn_;
  bytes_in_flight_ += chain.pinned_bytes_;
  return chain;
}

size_t Queue::ServeInPlace(InPlaceServer& server) {
  if (!usable_ || gate_.paged() || !put_back_.empty() || !HasRoom()) return 0;
  const absl::StatusOr<size_t> answered = TryServeInPlace(server);
  Check(answered.status());
  return answered.value_or(0);
}

absl::StatusOr<size_t> Queue::TryServeInPlace(InPlaceServer& server) {
  if (rings_.empty()) RETURN_IF_ERROR(PinRings());
  const MemoryView memory = memory_.View();
  ASSIGN_OR_RETURN(const bool has_request, HasRequest(memory));
  if (!has_request) return 0;
  const size_t waiting = static_cast<uint16_t>(known_available_ - next_available_);
  const size_t left_in_turn = state_.size - taken_this_turn_;
  const size_t most = std::min({waiting, left_in_turn, kMaxRequestsInPlace});
  if (in_place_.size() < most) in_place_.resize(most);

  size_t accepted = 0;
  for (; accepted < most; ++accepted) {
    ASSIGN_OR_RETURN(const bool is_small, Locate(memory, accepted, in_place_[accepted]));
    if (!is_small || !server.Accept(in_place_[accepted])) break;
  }
  if (accepted == 0) return 0;
  const size_t answered = server.AnswerAccepted();

  // Even one that was not answered may have been written to.
  for (const InPlaceRequest& request : std::span(in_place_).first(accepted)) {
    for (const iovec& buffer : request.writable) {
      MemoryInternals::MarkDirty(memory, {AddressOf(buffer.iov_base), buffer.iov_len});
    }
  }
  for (const InPlaceRequest& request : std::span(in_place_).first(answered)) {
    MoveOn();
    ++taken_this_turn_;
    RETURN_IF_ERROR(
        AddUsed(memory, request.head, TotalSize(request.readable), TotalSize(request.writable)));
  }
  return answered;
}

absl::StatusOr<bool> Queue::Locate(const MemoryView& memory, size_t ahead,
                                   InPlaceRequest& request) {
  const GuestAddress entry = Available((next_available_ + ahead) & (state_.size - 1));
  ASSIGN_OR_RETURN(request.head, memory.Load<uint16_t>(entry));
  RETURN_IF_ERROR(ReadBuffers(memory, request.head).status());
  if (SizeOf(buffers_.ranges) > kMaxBytesInPlace) return false;
  RETURN_IF_ERROR(
      MemoryInternals::Locate(memory, buffers_.readable(), Access::kRead, request.readable));
  RETURN_IF_ERROR(
      MemoryInternals::Locate(memory, buffers_.writable(), Access::kWrite, request.writable));
  return true;
}

// They stay pinned, so that touching them never waits for a pager.
absl::Status Queue::PinRings() {
  if (!std::has_single_bit(state_.size) || state_.size > kMaxQueueSize) {
    return InvalidArgument("a queue cannot have {} entries", state_.size);
  }
  if (!IsAligned(state_.descriptors, 16) || !IsAligned(state_.available, 2) ||
      !IsAligned(state_.used, 4)) {
    return InvalidArgument("a ring is misaligned");
  }
  const std::array rings = {Table(),
                            GuestRange{GuestAddress(state_.available), 6 + 2U * state_.size},
                            GuestRange{GuestAddress(state_.used), 6 + 8U * state_.size}};
  ASSIGN_OR_RETURN(Pin pin, gate_.Acquire(rings, Access::kRead));
  rings_.push_back(std::move(pin));
  return absl::OkStatus();
}

std::optional<size_t> Queue::Backlog() {
  if (!usable_) return 0;
  const absl::StatusOr<std::optional<size_t>> backlog = TryBacklog();
  Check(backlog.status());
  return backlog.value_or(0);
}

absl::StatusOr<std::optional<size_t>> Queue::TryBacklog() {
  if (rings_.empty()) RETURN_IF_ERROR(PinRings());
  if (!gate_.open()) return std::nullopt;
  const MemoryView memory = memory_.View();
  ASSIGN_OR_RETURN(known_available_, memory.Load<uint16_t>(AvailableIndex()));
  RETURN_IF_ERROR(AskForNotification(memory));
  return put_back_.size() + static_cast<uint16_t>(known_available_ - next_available_);
}

// It looks again afterwards, in case the driver has just decided to send none.
absl::Status Queue::AskForNotification(const MemoryView& memory) {
  if (!(features_ & kEventIndex)) return absl::OkStatus();
  RETURN_IF_ERROR(memory.Store(Used(state_.size), known_available_));
  std::atomic_thread_fence(std::memory_order_seq_cst);
  ASSIGN_OR_RETURN(known_available_, memory.Load<uint16_t>(AvailableIndex()));
  return absl::OkStatus();
}

absl::StatusOr<uint16_t> Queue::NextHead(const MemoryView& memory) const {
  if (!put_back_.empty()) return put_back_.back();
  return memory.Load<uint16_t>(Available(next_available_ & (state_.size - 1)));
}

void Queue::MoveOn() {
  if (put_back_.empty()) {
    ++next_available_;
  } else {
    put_back_.pop_back();
  }
}

absl::StatusOr<bool> Queue::HasRequest(const MemoryView& memory) {
  if (!put_back_.empty() || known_available_ != next_available_) return true;
  ASSIGN_OR_RETURN(known_available_, memory.Load<uint16_t>(AvailableIndex()));
  if (known_available_ == next_available_) RETURN_IF_ERROR(AskForNotification(memory));
  const uint16_t count = known_available_ - next_available_;
  if (count > state_.size) return OutOfRange("{} requests are in a ring of {}", count, state_.size);
  return count != 0;
}

absl::StatusOr<bool> Queue::ReadBuffers(const MemoryView& memory, uint16_t head) {
  buffers_.Clear();
  ASSIGN_OR_RETURN(const std::optional<GuestRange> table,
                   ReadChain(memory, Table(), head, buffers_));
  if (!table) return true;
  if (!(features_ & kIndirectDescriptors)) return InvalidArgument("indirect tables are not on");
  if (gate_.paged()) {
    ASSIGN_OR_RETURN(Pin pin, gate_.Acquire({&*table, 1}, Access::kRead));
    arriving_.push_back(std::move(pin));
    if (!gate_.open()) return false;
  }
  ASSIGN_OR_RETURN(const std::optional<GuestRange> nested, ReadChain(memory, *table, 0, buffers_));
  if (nested) return InvalidArgument("an indirect table holds another");
  return true;
}

absl::StatusOr<bool> Queue::PinBuffers(VirtioChain& chain) {
  if (const uint64_t size = SizeOf(buffers_.ranges); size > kMaxChainBytes) {
    return OutOfRange("a request of {} is over {}", FormatSize(size), FormatSize(kMaxChainBytes));
  }
  for (const GuestRange& range : buffers_.ranges) {
    chain.pinned_bytes_ +=
        AlignUp(range.end().value(), page_size_) - AlignDown(range.start.value(), page_size_);
  }
  chain.readable_size_ = SizeOf(buffers_.readable());
  chain.writable_size_ = SizeOf(buffers_.writable());
  if (chain.readable_size_ != 0) {
    ASSIGN_OR_RETURN(chain.readable_, gate_.Acquire(buffers_.readable(), Access::kRead));
  }
  if (chain.writable_size_ != 0) {
    ASSIGN_OR_RETURN(chain.writable_, gate_.Acquire(buffers_.writable(), Access::kWrite));
  }
  const bool present = gate_.open();
  for (std::optional<Pin>* pin : {&chain.readable_, &chain.writable_}) {
    if (!*pin) continue;
    if (present) {
      RETURN_IF_ERROR(gate_.Confirm(**pin));
    } else {
      arriving_.push_back(std::move(**pin));
    }
  }
  return present;
}

void Queue::PutBack(VirtioChain chain) {
  // Unless this turn ran out, another would get no further.
  held_back_ &= taken_this_turn_ == state_.size;
  Release(chain);
  put_back_.push_back(chain.head_);
}

void Queue::Release(const VirtioChain& chain) {
  bytes_in_flight_ -= chain.pinned_bytes_;
  const auto held = std::ranges::find(in_flight_, chain.head_);
  if (held != in_flight_.end()) in_flight_.erase(held);
}

std::vector<uint16_t> Queue::unanswered() const {
  std::vector<uint16_t> heads = in_flight_;
  heads.insert(heads.end(), put_back_.rbegin(), put_back_.rend());
  return heads;
}

void Queue::Push(VirtioChain chain, uint32_t written) {
  Release(chain);
  chain.writable_.reset();  // Marks its pages dirty before anyone can hear of them.
  if (usable_) Check(AddUsed(memory_.View(), chain.head_, chain.readable_size_, written));
}

absl::Status Queue::AddUsed(const MemoryView& memory, uint16_t head, uint64_t offered,
                            uint32_t written) {
  if (callbacks_.counters != nullptr) callbacks_.counters->CountRequest(offered, written);
  const std::array<uint32_t, 2> element = {head, written};
  return memory.Write(Used(next_used_++ & (state_.size - 1)), BytesOf(element));
}

void Queue::Publish() {
  if (!usable_ || published_ == next_used_) return;
  const absl::StatusOr<bool> wanted =
      WantsInterrupt(memory_.View(), std::exchange(published_, next_used_));
  Check(wanted.status());
  if (wanted.value_or(false)) callbacks_.interrupt();
}

absl::StatusOr<bool> Queue::WantsInterrupt(const MemoryView& memory, uint16_t before) const {
  RETURN_IF_ERROR(memory.Store(Used(0) - 2, next_used_));
  std::atomic_thread_fence(
      std::memory_order_seq_cst);  // The driver writes its wish and then reads the index.
  if (!(features_ & kEventIndex)) {
    ASSIGN_OR_RETURN(const uint16_t flags, memory.Load<uint16_t>(Available(0) - 4));
    return !(flags & kNoInterrupt);
  }
  ASSIGN_OR_RETURN(const uint16_t event, memory.Load<uint16_t>(Available(state_.size)));
  return static_cast<uint16_t>(event - before) < static_cast<uint16_t>(next_used_ - before);
}

}  // namespace kvmcore::virtio
