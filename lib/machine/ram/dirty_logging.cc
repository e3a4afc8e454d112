#include "machine/ram/dirty_logging.h"

#include "base/status.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<DirtyLogging::Holder>> DirtyLogging::Hold() {
  std::unique_ptr<Holder> holder(new Holder(*this));
  RETURN_IF_ERROR(UpdateSlots());
  holder->tracker_ = memory_.TrackDirtyPages();
  return holder;
}

// Gives each slot the flag if there is a holder, and takes it away if there is none.
absl::Status DirtyLogging::UpdateSlots() {
  const bool wanted = holders_ != 0;
  std::vector<SlotChange> changes;
  memory_.View().ForEachSlot([&](const Slot& slot) {
    if (slot.flags.kvm_only || slot.flags.log_dirty == wanted) return;
    SlotFlags flags = slot.flags;
    flags.log_dirty = wanted;
    changes.emplace_back(ChangeSlotFlags{slot.id, flags});
  });
  if (changes.empty()) return absl::OkStatus();
  return memory_.Apply(changes).status();
}

DirtyLogging::Holder::~Holder() {
  tracker_.reset();
  const bool was_the_last = --logging_.holders_ == 0;
  if (was_the_last) logging_.UpdateSlots().IgnoreError();  // A flag that stays only costs time.
}

// A slot may lack the flag, because an embedder has cleared it or another holder's end has raced
// with this one's start. Once it has it again, the tracker counts all of that slot as written.
absl::StatusOr<std::vector<GuestRange>> DirtyLogging::Holder::Take() {
  RETURN_IF_ERROR(logging_.UpdateSlots());
  return tracker_->Take();
}

}  // namespace kvmcore
