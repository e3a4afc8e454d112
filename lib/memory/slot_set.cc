#include "memory/slot_set.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace kvmcore {
namespace {

std::shared_ptr<DirtyBitmap> BitmapFor(const Slot& slot, const SlotNode* older) {
  if (!slot.flags.log_dirty) return nullptr;
  return older && older->dirty ? older->dirty : std::make_shared<DirtyBitmap>(slot.host.size());
}

SlotNode* SlotOf(const FlatIndex::Entry* entry) { return entry != nullptr ? entry->slot : nullptr; }

}  // namespace

SlotNode::SlotNode(Slot slot, const SlotNode* older, bool is_invalid)
    : Slot(std::move(slot)), invalid(is_invalid), dirty(BitmapFor(*this, older)) {
  HostLink<0>::start = HostLink<1>::start = host.range().start.value();
  HostLink<0>::end = HostLink<1>::end = host.range().end().value();
}

void SlotSet::Replace(SlotNode* before, SlotNode* after) {
  ReplaceByGuest(before, after);
  ReplaceByHost(before, after);
  ReplaceByNumber(before, after);
  logged_ += (after && after->dirty ? 1 : 0) - (before && before->dirty ? 1 : 0);
  if (before && !before->invalid) {
    --size_;
    total_bytes_ -= before->host.size();
  }
  if (after && !after->invalid) {
    ++size_;
    total_bytes_ += after->host.size();
  }
}

void SlotSet::ReplaceByGuest(const SlotNode* before, SlotNode* after) {
  const bool stays = before && after && before->address == after->address;
  if (before && !stays) by_guest_.Erase(before->address.value());
  if (!after) return;
  const uint64_t reach = after->invalid || after->flags.kvm_only ? 0 : after->host.size();
  by_guest_.Put(after->address.value(),
                {.reach = reach, .host = after->host.data(), .slot = after});
}

void SlotSet::ReplaceByHost(SlotNode* before, SlotNode* after) {
  if (!before) {
    by_host_.Insert(LinkOf(*after));
  } else if (!after) {
    by_host_.Erase(LinkOf(*before));
  } else {
    by_host_.Replace(LinkOf(*before), LinkOf(*after));
  }
}

void SlotSet::ReplaceByNumber(const SlotNode* before, SlotNode* after) {
  const uint32_t number = (before ? before : after)->id.number;
  if (!after) {
    free_numbers_.push_back(number);
  } else if (number == by_number_.size()) {
    by_number_.push_back(nullptr);
  } else if (!before) {
    free_numbers_.pop_back();
  }
  by_number_[number] = after;
}

void SlotSet::MarkDirty(HostRange range) const {
  if (logged_ == 0) return;
  ForEach(range, [&](const SlotNode& slot) {
    const HostRange host = slot.host.range();
    const HostAddress start = std::max(host.start, range.start);
    slot.MarkDirty(
        {slot.host.data() + (start - host.start), std::min(host.end(), range.end()) - start});
  });
}

uint32_t SlotSet::NextNumber() const {
  return free_numbers_.empty() ? static_cast<uint32_t>(by_number_.size()) : free_numbers_.back();
}

const SlotNode* SlotSet::NearestValid(GuestAddress address) const {
  const SlotNode* above = SlotOf(by_guest_.SearchUp(address.value(), [&](const auto& entry) {
    return !entry.slot->invalid && entry.slot->range().end() > address;
  }));
  const SlotNode* below = SlotOf(by_guest_.SearchDown(address.value(), [&](const auto& entry) {
    return !entry.slot->invalid && entry.slot->range().end() <= address;
  }));
  if (!above || !below) return above ? above : below;
  const uint64_t gap_above = std::max(above->address, address) - address;
  return gap_above <= address - below->range().end() ? above : below;
}

SlotNode* SlotSet::Find(SlotId id) const {
  SlotNode* slot = id.number < by_number_.size() ? by_number_[id.number] : nullptr;
  return slot && slot->id == id ? slot : nullptr;
}

SlotNode* SlotSet::FirstEndingAfter(GuestAddress address) const {
  return SlotOf(by_guest_.SearchUp(
      address.value(), [&](const auto& entry) { return entry.slot->range().end() > address; }));
}

}  // namespace kvmcore
