#include "baselines/array_slots.h"

#include <algorithm>
#include <span>

#include "base/status.h"

namespace kvmcore::bench {

struct ArraySlots::Table {
  std::span<Entry> entries() const { return {storage.get(), used}; }

  std::unique_ptr<Table> Copy(size_t extra) const {
    auto copy = std::make_unique_for_overwrite<Table>();
    copy->storage = std::make_unique_for_overwrite<Entry[]>(used + extra);  // NOLINT(*-c-arrays)
    copy->used = used;
    copy->index_of_id = index_of_id;
    std::ranges::copy(entries(), copy->storage.get());
    return copy;
  }

  // One step of an insertion sort: slides the neighbours of `gap` until `entry` belongs there.
  void Place(const Entry& entry, size_t gap) {
    const auto put = [&](const Entry& moved, size_t index) {
      storage[index] = moved;
      index_of_id[moved.id] = static_cast<int16_t>(index);
    };
    for (; gap + 1 < used && storage[gap + 1].gfn > entry.gfn; ++gap) put(storage[gap + 1], gap);
    for (; gap > 0 && storage[gap - 1].gfn < entry.gfn; --gap) put(storage[gap - 1], gap);
    put(entry, gap);
  }

  std::unique_ptr<Entry[]> storage;  // NOLINT(*-c-arrays)
  size_t used = 0;
  mutable std::atomic<size_t> last_used = 0;
  std::array<int16_t, 32767> index_of_id;
};

ArraySlots::Reader::Reader(const ArraySlots& slots)
    : section_(slots.domain_.Enter()), table_(*slots.active_.load()) {}

const ArraySlots::Entry* ArraySlots::Reader::Find(Gfn gfn) const {
  size_t none = ~size_t{0};
  return Find(gfn, none);
}

const ArraySlots::Entry* ArraySlots::Reader::Find(Gfn gfn, size_t& last_used) const {
  const std::span<const Entry> entries = table_.entries();
  const auto holds = [&](size_t index) {
    return index < entries.size() && gfn.value() - entries[index].gfn < entries[index].pages;
  };
  size_t index = holds(last_used) ? last_used : table_.last_used.load(std::memory_order_relaxed);
  if (!holds(index)) {
    index = std::ranges::lower_bound(entries, gfn.value(), std::greater(), &Entry::gfn) -
            entries.begin();
    if (!holds(index)) return nullptr;
    table_.last_used.store(index, std::memory_order_relaxed);
  }
  last_used = index;
  return entries[index].invalid ? nullptr : &entries[index];
}

void ArraySlots::Reader::ForEachSlot(HostRange range,
                                     absl::FunctionRef<void(const Entry&)> visit) const {
  for (const Entry& entry : table_.entries()) {
    const HostAddress start = AddressOf(entry.host);
    if (start < range.end() && range.start < start + entry.pages * kFrameSize) visit(entry);
  }
}

ArraySlots::ArraySlots() : active_(new Table()) {}
ArraySlots::~ArraySlots() { delete active_.load(); }

size_t ArraySlots::Bytes(size_t slots) { return sizeof(Table) + slots * sizeof(Entry); }

absl::StatusOr<SlotId> ArraySlots::Create(GuestAddress address, const HostMemory& host) {
  const std::scoped_lock lock(mutex_);
  const Table& current = *active_;
  const Entry entry = {
      FrameOf(address).value(),          host.size() / kFrameSize, nullptr, host.data(), false,
      static_cast<int16_t>(current.used)};
  RETURN_IF_ERROR(Check(entry));
  std::unique_ptr<Table> next = current.Copy(1);
  RETURN_IF_ERROR(Notify(nullptr, entry));
  next->Place(entry, next->used++);
  Install(std::move(next));
  return SlotId{static_cast<uint32_t>(entry.id)};
}

absl::Status ArraySlots::Move(SlotId id, GuestAddress address) {
  const std::scoped_lock lock(mutex_);
  const Table& current = *active_;
  const size_t index = current.index_of_id[id.number];
  const Entry before = current.storage[index];
  Entry after = before;
  after.gfn = FrameOf(address).value();
  RETURN_IF_ERROR(Check(after));

  std::unique_ptr<Table> next = current.Copy(0);
  next->storage[index].invalid = true;
  next = Install(std::move(next));  // The old table is used again, which saves a second copy.
  absl::Status status = Notify(&before, after);
  if (status.ok()) next->Place(after, index);
  Install(std::move(next));
  return status;
}

absl::Status ArraySlots::AddListener(SlotListener& listener) {
  listener_ = &listener;
  return absl::OkStatus();
}

absl::Status ArraySlots::Check(const Entry& entry) const {
  for (const Entry& other : active_.load()->entries()) {
    if (other.gfn < entry.gfn + entry.pages && entry.gfn < other.gfn + other.pages &&
        other.id != entry.id) {
      return AlreadyExists("slot {} overlaps slot {}", entry.id, other.id);
    }
  }
  return absl::OkStatus();
}

absl::Status ArraySlots::Notify(const Entry* before, const Entry& after) const {
  if (listener_ == nullptr) return absl::OkStatus();
  const auto as_slot = [](const Entry& entry) {
    return Slot{{static_cast<uint32_t>(entry.id)},
                AddressOf(Gfn(entry.gfn)),
                HostMemory::Borrow({entry.host, entry.pages * kFrameSize}),
                {}};
  };
  const Slot new_slot = as_slot(after);
  if (before == nullptr) return listener_->OnSlotChange(nullptr, &new_slot);
  const Slot old_slot = as_slot(*before);
  return listener_->OnSlotChange(&old_slot, &new_slot);
}

std::unique_ptr<ArraySlots::Table> ArraySlots::Install(std::unique_ptr<Table> next) {
  std::unique_ptr<Table> old(active_.exchange(next.release()));
  domain_.Synchronize();
  return old;
}

}  // namespace kvmcore::bench
