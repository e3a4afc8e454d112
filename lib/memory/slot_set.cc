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

}  // namespace

SlotNode::SlotNode(Slot slot, const SlotNode* older, bool is_invalid)
    : Slot(std::move(slot)), dirty(BitmapFor(*this, older)), invalid(is_invalid) {
  for (GuestLink& link : by_guest) {
    link.end = range().end();
    link.slot = this;
  }
  for (HostLink& link : by_host) {
    link.start = host.range().start.value();
    link.end = host.range().end().value();
    link.slot = this;
  }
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

void SlotSet::ReplaceByGuest(SlotNode* before, SlotNode* after) {
  if (before && after && before->address == after->address) {
    by_guest_.replace_node(by_guest_.iterator_to(before->by_guest[side_]), after->by_guest[side_]);
  } else {
    if (before) by_guest_.erase(by_guest_.iterator_to(before->by_guest[side_]));
    if (before) flat_.Erase(before->address.value());
    if (after) by_guest_.insert(after->by_guest[side_]);
  }
  if (!after) return;
  const uint64_t reach = after->invalid || after->flags.kvm_only ? 0 : after->host.size();
  flat_.Put(
      {.start = after->address.value(), .reach = reach, .host = after->host.data(), .slot = after});
}

void SlotSet::ReplaceByHost(SlotNode* before, SlotNode* after) {
  if (!before) {
    by_host_.Insert(after->by_host[side_]);
  } else if (!after) {
    by_host_.Erase(before->by_host[side_]);
  } else {
    by_host_.Replace(before->by_host[side_], after->by_host[side_]);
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
  const auto first_valid = [](auto link, const auto& end) -> const SlotNode* {
    link = std::find_if(link, end, [](const auto& other) { return !other.slot->invalid; });
    return link == end ? nullptr : link->slot;
  };
  const auto split = by_guest_.upper_bound(address);
  const SlotNode* above = first_valid(split, by_guest_.end());
  const SlotNode* below =
      first_valid(std::reverse_iterator(split), std::reverse_iterator(by_guest_.begin()));
  if (!above || !below) return above ? above : below;
  const uint64_t gap_above = std::max(above->address, address) - address;
  return gap_above <= address - below->range().end() ? above : below;
}

SlotNode* SlotSet::Find(SlotId id) const {
  SlotNode* slot = id.number < by_number_.size() ? by_number_[id.number] : nullptr;
  return slot && slot->id == id ? slot : nullptr;
}

SlotNode* SlotSet::FirstEndingAfter(GuestAddress address) const {
  const auto link = by_guest_.upper_bound(address);
  return link == by_guest_.end() ? nullptr : link->slot;
}

}  // namespace kvmcore
