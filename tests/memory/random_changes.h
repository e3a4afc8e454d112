// Random slot changes, many of them invalid, and the plainest model of what they should do.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <tuple>
#include <vector>

#include "support/memory.h"

namespace kvmcore {

inline auto Fields(const Slot& slot) {
  return std::tuple(slot.id.number, slot.address.value(), slot.host.size(),
                    static_cast<const void*>(slot.host.data()), slot.flags.read_only,
                    slot.flags.log_dirty);
}

// Slots in a form that compares and prints.
inline auto Describe(const std::vector<Slot>& slots) {
  std::vector<decltype(Fields(slots[0]))> fields(slots.size());
  std::ranges::transform(slots, fields.begin(), Fields);
  std::ranges::sort(fields);
  return fields;
}

inline std::vector<Slot> SlotsOf(const GuestMemory& memory) {
  std::vector<Slot> slots;
  memory.View().ForEachSlot([&](const Slot& slot) { slots.push_back(slot); });
  return slots;
}

struct SlotModel {
  // What `change` asks a slot to become; with no memory, deleted. Nothing for an unknown id.
  std::optional<Slot> Wanted(const SlotChange& change) const {
    if (const auto* create = std::get_if<CreateSlot>(&change)) {
      return Slot{{}, create->address, create->host, create->flags};
    }
    const auto* move = std::get_if<MoveSlot>(&change);
    const auto* flags = std::get_if<ChangeSlotFlags>(&change);
    SlotId id = move ? move->id : SlotId();
    if (!move) id = flags ? flags->id : std::get<DeleteSlot>(change).id;
    const auto found = std::ranges::find(slots, id, &Slot::id);
    if (found == slots.end()) return std::nullopt;
    return Slot{id, move ? move->address : found->address,
                move || flags ? found->host : HostMemory(), flags ? flags->flags : found->flags};
  }

  // A created slot joins the end of `slots`, with an empty id.
  bool Apply(const SlotChange& change) {
    const std::optional<Slot> wanted = Wanted(change);
    if (!wanted) return false;
    const bool creating = std::holds_alternative<CreateSlot>(change);
    const auto old = creating ? slots.end() : std::ranges::find(slots, wanted->id, &Slot::id);
    if (std::holds_alternative<DeleteSlot>(change)) {
      slots.erase(old);
      return true;
    }
    const GuestRange range = wanted->range();
    if ((range.start.value() | range.size | wanted->host.range().start.value()) % kFrameSize != 0)
      return false;
    if (range.end() <= range.start) return false;
    if (creating ? slots.size() == max_slots : old->flags.read_only != wanted->flags.read_only)
      return false;
    for (auto other = slots.begin(); other != slots.end(); ++other) {
      if (other != old && other->address < range.end() && range.start < other->range().end())
        return false;
    }
    (creating ? slots.emplace_back() : *old) = *wanted;
    return true;
  }

  size_t max_slots;
  std::vector<Slot> slots = {};
};

class RandomChanges {
 public:
  // Slots fall among the first `frames` frames, and alias one another in `pool()`.
  RandomChanges(uint64_t seed, uint64_t frames) : random_(seed), frames_(frames) {}

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  const HostMemory& pool() const { return pool_; }

  SlotChange Next(const SlotModel& model, uint64_t percent_created) {
    if (model.slots.empty() || Below(100) < percent_created) {
      return CreateSlot{Address(), pool_.Slice(Size(Below(200)), Size(1 + Below(6))), Flags()};
    }
    SlotId id = model.slots[Below(model.slots.size())].id;
    if (id == SlotId() || Below(50) == 0) id.serial = ~uint64_t{0};
    if (Below(2) == 0) return DeleteSlot{id};
    if (Below(2) == 0) return MoveSlot{id, Address()};
    return ChangeSlotFlags{id, Flags()};
  }

 private:
  uint64_t Size(uint64_t pages) { return pages * kFrameSize + (Below(100) == 0 ? 512 : 0); }
  GuestAddress Address() {
    return GuestAddress(Below(100) == 0 ? -kFrameSize : Size(Below(frames_)));
  }
  SlotFlags Flags() { return {.read_only = Below(8) == 0, .log_dirty = Below(2) == 0}; }

  std::mt19937_64 random_;
  const uint64_t frames_;
  const HostMemory pool_ = Pages(256);
};

}  // namespace kvmcore
