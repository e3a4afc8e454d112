#include "kvmcore/memory/guest_memory.h"

#include <array>

#include "base/status.h"
#include "memory/failure_latch.h"
#include "memory/pin_table.h"
#include "memory/slot_table.h"

namespace kvmcore {

GuestMemory::GuestMemory(const GuestMemoryOptions& options)
    : latch_(std::make_unique<FailureLatch>()),
      slots_(std::make_unique<SlotTable>(options.max_slots)),
      pins_(std::make_unique<PinTable>(*slots_, options.max_pinned_bytes)) {}

GuestMemory::~GuestMemory() = default;

absl::StatusOr<Pin> GuestMemory::PinRange(GuestRange range, Access access) {
  ASSIGN_OR_RETURN(Pin pin, pins_->Acquire({&range, 1}, access));
  pins_->Populate(pin);
  RETURN_IF_ERROR(latch_->Check());
  return pin;
}

std::unique_ptr<DirtyTracker> GuestMemory::TrackDirtyPages() {
  return std::unique_ptr<DirtyTracker>(new DirtyTracker(*slots_));
}

absl::StatusOr<SlotId> GuestMemory::Create(GuestAddress address, HostMemory host, SlotFlags flags) {
  const SlotChange change = CreateSlot{address, std::move(host), flags};
  ASSIGN_OR_RETURN(const std::vector<SlotId> created, Apply({&change, 1}));
  return created.front();
}

absl::Status GuestMemory::Delete(SlotId id) {
  return Apply(std::array{SlotChange(DeleteSlot{id})}).status();
}

absl::Status GuestMemory::Move(SlotId id, GuestAddress address) {
  return Apply(std::array{SlotChange(MoveSlot{id, address})}).status();
}

absl::Status GuestMemory::ChangeFlags(SlotId id, SlotFlags flags) {
  return Apply(std::array{SlotChange(ChangeSlotFlags{id, flags})}).status();
}

absl::StatusOr<std::vector<SlotId>> GuestMemory::Apply(std::span<const SlotChange> changes) {
  return slots_->Apply(changes);
}

absl::Status GuestMemory::AddListener(SlotListener& listener) {
  return slots_->AddListener(listener);
}

void GuestMemory::RemoveListener(SlotListener& listener) { slots_->RemoveListener(listener); }

}  // namespace kvmcore
