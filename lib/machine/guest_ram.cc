#include "machine/guest_ram.h"

#include <fcntl.h>

#include "arch/arch.h"
#include "base/bits.h"
#include "base/status.h"
#include "snapshot/plain_diff.h"

namespace kvmcore {

RamLayout::RamLayout(const MachineConfig& config) {
  for (const GuestRange& range : arch::RamRanges(config.memory)) {
    boot.push_back({range, size});
    size += range.size;
    end = range.end();
  }
  if (!config.hotplug) return;
  // Clear of devices, and aligned for the largest blocks in which Linux adds memory.
  const uint64_t alignment = std::max(2_GiB, config.hotplug->block_size);
  hotplug = {{GuestAddress(AlignUp(std::max(end.value(), 4_GiB), alignment)), config.hotplug->size},
             AlignUp(size, 2_MiB)};
  size = hotplug.offset + hotplug.guest.size;
  end = hotplug.guest.end();
}

std::vector<Extent> RamLayout::ExtentsOf(std::span<const GuestRange> ranges) const {
  std::vector<Extent> extents;
  const auto add = [&](GuestRange range, const Part& part) {
    if (!range.Overlaps(part.guest)) return;
    const GuestAddress start = std::max(range.start, part.guest.start);
    extents.push_back({part.offset + (start - part.guest.start),
                       std::min(range.end(), part.guest.end()) - start});
  };
  for (const GuestRange& range : ranges) {
    for (const Part& part : boot) add(range, part);
    add(range, hotplug);
  }
  return extents;
}

absl::StatusOr<std::unique_ptr<GuestRam>> GuestRam::Create(
    GuestMemory& memory, const MachineConfig& config, const RamOrigin* origin,
    const RamBacking::OnFailure& on_failure) {
  std::unique_ptr<GuestRam> ram(new GuestRam(memory, config));
  ASSIGN_OR_RETURN(ram->backing_,
                   RamBacking::Create(memory, ram->layout_.size, config, origin, on_failure));
  ram->logging_ = origin ? origin->options.track_dirty_pages : config.track_dirty_pages;
  if (origin && origin->image) ram->lineage_ = origin->image->lineage();
  for (const auto& [guest, offset] : ram->layout_.boot) {
    RETURN_IF_ERROR(memory
                        .Create(guest.start, ram->backing_->host().Slice(offset, guest.size),
                                {.log_dirty = ram->logging_})
                        .status());
  }
  return ram;
}

MemoryPlug::Region GuestRam::HotplugRegion() {
  const auto& [guest, offset] = layout_.hotplug;
  return {memory_, pager(), guest.start, backing_->host().Slice(offset, guest.size),
          [this] { return SlotFlags{.log_dirty = logging_}; }};
}

void GuestRam::BeginDiffFromOrigin() {
  if (logging_) tracker_ = memory_.TrackDirtyPages();
  knows_changes_ = logging_;
}

absl::StatusOr<std::vector<Slot>> GuestRam::Slots() const {
  std::vector<Slot> slots;
  memory_.View().ForEachSlot([&](const Slot& slot) {
    if (!slot.flags.kvm_only) slots.push_back(slot);
  });
  for (const Slot& slot : slots) {
    const std::vector<Extent> place = layout_.ExtentsOf(std::array{slot.range()});
    if (place.size() != 1 || slot.host.data() != backing_->host().data() + place[0].offset) {
      return InvalidArgument("slot {} is not the machine's own, and cannot be saved", slot.range());
    }
  }
  return slots;
}

std::vector<Extent> GuestRam::ExtentsOf(std::span<const Slot> slots) const {
  std::vector<Extent> extents;
  for (const Slot& slot : slots) {
    extents.push_back({slot.host.range().start - backing_->host().range().start, slot.host.size()});
  }
  return extents;
}

// Also for a slot whose logging the embedder has cleared: to a tracker, all of it is then written.
absl::Status GuestRam::StartLogging(std::span<const Slot> slots) {
  std::vector<SlotChange> changes;
  for (const Slot& slot : slots) {
    if (!slot.flags.log_dirty) changes.emplace_back(ChangeSlotFlags{slot.id, {.log_dirty = true}});
  }
  if (!changes.empty()) RETURN_IF_ERROR(memory_.Apply(changes).status());
  logging_ = true;
  if (!tracker_) tracker_ = memory_.TrackDirtyPages();
  return absl::OkStatus();
}

// As the files are now, which a merge may have changed.
absl::StatusOr<snapshot::Lineage> GuestRam::CheckedLineage() const {
  if (lineage_.empty() || !knows_changes_) {
    return FailedPrecondition(
        "a diff needs an earlier snapshot, and dirty tracking since; take a full one");
  }
  const auto image =
      snapshot::MemoryImage::Open(lineage_[0].path, lineage_[0].id, CatalogueOf(lineage_));
  if (image.ok()) return (*image)->lineage();
  return FailedPrecondition("the diff's parent is gone, so take a full snapshot: {}",
                            std::string(image.status().message()));
}

// Turns the plan of a full snapshot into that of a diff.
absl::Status GuestRam::PlanDiff(const SnapshotFiles& files, const Fd& pagemap,
                                snapshot::MemoryPlan& plan) {
  plan.diff = true;
  if (knows_changes_) {
    plan.extents = Changes();
  } else if (plan.plain) {  // All that the guest has ever touched includes what it has written.
    ASSIGN_OR_RETURN(plan.extents, backing_->Touched(plan.extents, pagemap));
  }
  if (plan.plain) {
    plan.parents = lineage_;
    snapshot::PlanPlainDiff(files.memory, plan);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(plan.parents, CheckedLineage());
  return absl::OkStatus();
}

std::vector<Extent> GuestRam::Changes() {
  for (const GuestRange& range : tracker_->Take()) changed_.Add(range);
  return layout_.ExtentsOf(PageSet(changed_).Take());
}

absl::Status GuestRam::Save(const SnapshotFiles& files, const snapshot::State& state,
                            const SaveOptions& options, absl::FunctionRef<absl::Status()> go_on) {
  ASSIGN_OR_RETURN(const std::vector<Slot> slots, Slots());
  const std::vector<Extent> plugged = ExtentsOf(slots);
  const Fd pagemap(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  // A window is plugged whole or not at all, and what is unplugged counts as zeros.
  const auto read = [&](Window& window) {
    RETURN_IF_ERROR(go_on());
    const auto slot = std::ranges::upper_bound(plugged, window.offset, {}, &Extent::end);
    if (slot != plugged.end() && slot->offset <= window.offset)
      return backing_->Read(window, pagemap);
    window.frames.reset();
    return absl::OkStatus();
  };
  snapshot::MemoryPlan plan = {.format = options.plain ? MemoryFormat::kRaw : options.format,
                               .size = layout_.size,
                               .extents = plugged,
                               .read = read,
                               .plain = options.plain,
                               .progress = options.progress};

  if (tracker_) RETURN_IF_ERROR(StartLogging(slots));
  if (options.diff) {
    RETURN_IF_ERROR(PlanDiff(files, pagemap, plan));
  } else if (!options.orphan_diffs) {
    const absl::StatusOr<snapshot::Lineage> last = CheckedLineage();
    if (last.ok()) plan.needed = {last->begin() + 1, last->end()};
  }
  if (options.track_dirty_pages && !tracker_) RETURN_IF_ERROR(StartLogging(slots));
  if (tracker_ && !options.diff) Changes();  // The next diff is to have only later ones.

  ASSIGN_OR_RETURN(lineage_, snapshot::Store(files, state, plan));
  knows_changes_ = tracker_ != nullptr;
  changed_.Take();
  return absl::OkStatus();
}

}  // namespace kvmcore
