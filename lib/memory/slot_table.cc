#include "memory/slot_table.h"

#include <ranges>
#include <type_traits>

#include "base/status.h"
#include "memory/slot_rules.h"

namespace kvmcore {

SlotTable::~SlotTable() {
  std::vector<const SlotNode*> slots;
  active().ForEach(kAllGuestAddresses, [&](const SlotNode& slot) { slots.push_back(&slot); });
  for (const SlotNode* slot : slots) delete slot;
}

absl::StatusOr<std::vector<SlotId>> SlotTable::Apply(std::span<const SlotChange> changes) {
  const MutexLock lock(mutex_);
  // Each change is judged against those before it, by rehearsing them all in the inactive set.
  Steps steps;
  std::vector<SlotId> created;
  absl::Status status;
  for (const SlotChange& change : changes) {
    const absl::StatusOr<Step> step = Plan(change);
    if (!step.ok()) {
      status = changes.size() == 1
                   ? step.status()
                   : WithContext(fmt::format("change {}", steps.size()), step.status());
      Undo(steps);
      break;
    }
    inactive().Replace(step->before, step->after);
    steps.push_back(*step);
    if (!step->before) created.push_back(step->after->id);
  }
  if (status.ok()) status = Commit(steps);

  for (const Step& step : steps) delete (status.ok() ? step.before : step.after);
  if (!status.ok()) return status;
  return created;
}

absl::StatusOr<SlotTable::Step> SlotTable::Plan(const SlotChange& change) {
  const SlotSet& slots = inactive();
  const uint64_t serial = ++last_serial_;
  const auto plan = [&]<typename Change>(const Change& request) -> absl::StatusOr<Step> {
    SlotNode* before = nullptr;
    Slot after;
    if constexpr (std::is_same_v<Change, CreateSlot>) {
      after = {{slots.NextNumber(), serial}, request.address, request.host, request.flags};
    } else {
      before = slots.Find(request.id);
      if (!before) return NotFound("slot {} was deleted, or never existed", request.id.number);
      if constexpr (std::is_same_v<Change, DeleteSlot>) return Step{before, nullptr};
      after = static_cast<const Slot&>(*before);
      if constexpr (std::is_same_v<Change, MoveSlot>) after.address = request.address;
      if constexpr (std::is_same_v<Change, ChangeSlotFlags>) after.flags = request.flags;
    }
    RETURN_IF_ERROR(CheckSlot(slots, after, max_slots_));
    return Step{before, new SlotNode(std::move(after), before)};
  };
  return std::visit(plan, change);
}

// The steps that put an invalid copy in the place of each published slot that is going away.
SlotTable::Steps SlotTable::PlanInvalidation(const Steps& steps) const {
  std::vector<SlotNode*> leaving;
  for (const auto& [before, after] : steps) {
    if (!before || (after && after->address == before->address)) continue;
    if (SlotNode* published = active().Find(before->id)) leaving.push_back(published);
  }
  std::ranges::sort(leaving);  // A batch may move one slot twice.
  leaving.erase(std::ranges::unique(leaving).begin(), leaving.end());

  Steps invalidation;
  for (SlotNode* slot : leaving) {
    invalidation.push_back({slot, new SlotNode(*slot, slot, /*is_invalid=*/true)});
  }
  return invalidation;
}

// Takes over with `steps` done in the inactive set, and leaves them done in both sets or neither.
absl::Status SlotTable::Commit(const Steps& steps) {
  const Steps invalidation = PlanInvalidation(steps);
  if (!invalidation.empty()) {
    Undo(steps);
    Do(invalidation);
    Swap();
    Do(steps);
  }

  PullEndingLogs(steps);
  const absl::Status status = Notify(listeners_, steps);
  MarkBeginningLogs(steps, /*undone=*/!status.ok());
  if (!status.ok()) Undo(steps);
  if (status.ok() || !invalidation.empty()) Swap();
  Undo(invalidation);
  if (status.ok()) Do(steps);

  for (const Step& step : invalidation) delete step.after;
  return status;
}

// Tells every listener of every step. After a veto, takes back what was told, last first.
absl::Status SlotTable::Notify(std::span<SlotListener* const> listeners, const Steps& steps) {
  const size_t calls = steps.size() * listeners.size();
  const auto step_of = [&](size_t call) { return steps[call / listeners.size()]; };
  const auto listener_of = [&](size_t call) { return listeners[call % listeners.size()]; };

  for (size_t call = 0; call < calls; ++call) {
    absl::Status veto = listener_of(call)->OnSlotChange(step_of(call).before, step_of(call).after);
    if (veto.ok()) continue;
    while (call-- > 0) {
      const auto [before, after] = step_of(call);
      const absl::Status undone = listener_of(call)->OnSlotChange(after, before);
      if (undone.ok()) continue;
      if (after) stranded_.push_back(after->host);
      veto = WithContext("a listener could not undo a slot change, so stop the guest", undone);
      veto = {absl::StatusCode::kDataLoss, veto.message()};
    }
    return veto;
  }
  return absl::OkStatus();
}

// KVM frees a slot's log with the slot.
void SlotTable::PullEndingLogs(const Steps& steps) {
  for (const Step& step : steps) {
    if (!step.before || step.ContinuesLog()) continue;
    // The listeners know the slot as it was published, not as this batch may have left it so far.
    if (const SlotNode* published = active().Find(step.before->id)) {
      dirty_log_.Pull(*published, listeners_);
    }
  }
}

// Undoing a step begins its old log afresh.
void SlotTable::MarkBeginningLogs(const Steps& steps, bool undone) {
  for (const Step& step : steps) {
    const SlotNode* slot = undone ? step.before : step.after;
    if (slot && slot->dirty && !step.ContinuesLog()) dirty_log_.Mark(slot->range());
  }
}

void SlotTable::PullDirtyLogs(absl::FunctionRef<void(DirtyLog&)> then) {
  const MutexLock lock(mutex_);
  active().ForEach(kAllGuestAddresses, [&](const SlotNode& slot) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    dirty_log_.Pull(slot, listeners_);  // Clang does not see that the lambda runs under the lock.
  });
  then(dirty_log_);
}

void SlotTable::Do(const Steps& steps) {
  for (const Step& step : steps) inactive().Replace(step.before, step.after);
}

void SlotTable::Undo(const Steps& steps) {
  for (const Step& step : std::views::reverse(steps)) inactive().Replace(step.after, step.before);
}

void SlotTable::Swap() {
  inactive().set_generation(active().generation() + 1);
  active_.store(&inactive(), std::memory_order_seq_cst);
  domain_.Synchronize();
}

absl::Status SlotTable::AddListener(SlotListener& listener) {
  const MutexLock lock(mutex_);
  Steps creations;
  active().ForEach(kAllGuestAddresses,
                   [&](SlotNode& slot) { creations.push_back({nullptr, &slot}); });
  RETURN_IF_ERROR(Notify(std::array{&listener}, creations));
  listeners_.push_back(&listener);
  return absl::OkStatus();
}

void SlotTable::RemoveListener(SlotListener& listener) {
  PullDirtyLogs([](DirtyLog&) {});  // Its log goes with it.
  const MutexLock lock(mutex_);
  std::erase(listeners_, &listener);
}

}  // namespace kvmcore
