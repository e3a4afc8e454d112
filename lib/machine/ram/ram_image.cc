#include "machine/ram/ram_image.h"

#include "base/mutex.h"
#include "base/window_buffers.h"
#include "snapshot/sweep.h"

namespace kvmcore {

namespace {

// A frame that a window lacks is zeros.
FrameMask FramesThatDiffer(const Window& one, const Window& other) {
  FrameMask differ;
  for (size_t frame = 0; frame < differ.size(); ++frame) {
    const std::byte* in_one = one.buffer + frame * kFrameSize;
    const std::byte* in_other = other.buffer + frame * kFrameSize;
    if (one.frames[frame] && other.frames[frame]) {
      differ[frame] = std::memcmp(in_one, in_other, kFrameSize) != 0;
    } else if (one.frames[frame] || other.frames[frame]) {
      differ[frame] = !AllZeros({one.frames[frame] ? in_one : in_other, kFrameSize});
    }
  }
  return differ;
}

}  // namespace

absl::StatusOr<RamImage> RamImage::Of(Parts parts, std::unique_ptr<DirtyLogging::Holder> log) {
  RamImage image(std::move(parts), std::move(log));
  RETURN_IF_ERROR(image.FindWhatIsPlugged());
  return image;
}

absl::Status RamImage::FindWhatIsPlugged() {
  std::vector<Slot> slots;
  parts_.memory.View().ForEachSlot([&](const Slot& slot) {
    if (!slot.flags.kvm_only) slots.push_back(slot);
  });

  plugged_.clear();
  for (const Slot& slot : slots) {
    const std::vector<Extent> place = parts_.layout.ExtentsOf(std::array{slot.range()});
    const bool is_ours =
        place.size() == 1 && slot.host.data() == parts_.backing.host().data() + place[0].offset;
    if (!is_ours) {
      return InvalidArgument("slot {} is not the machine's own, and cannot be saved", slot.range());
    }
    plugged_.push_back(place[0]);
  }
  return absl::OkStatus();
}

// The log tells of a slot that has come, but not of one that has gone.
absl::StatusOr<std::vector<Extent>> RamImage::TakeChanges() {
  if (!log_) return std::vector<Extent>();
  ASSIGN_OR_RETURN(const std::vector<GuestRange> written, log_->Take());
  const std::vector<Extent> before = plugged_;
  RETURN_IF_ERROR(FindWhatIsPlugged());
  const std::vector<Extent> gone = Intersection(before, Complement(plugged_, size()));
  std::vector<Extent> changes = Union(parts_.layout.ExtentsOf(written), gone);
  all_changes_taken_ = Union(std::move(all_changes_taken_), changes);
  return changes;
}

// Slots begin where windows do, so a window's first byte decides.
bool RamImage::IsPlugged(const Window& window) const {
  const auto next = std::ranges::upper_bound(plugged_, window.offset, {}, &Extent::end);
  return next != plugged_.end() && next->offset <= window.offset;
}

absl::Status RamImage::ReadWindow(Window& window) const {
  RETURN_IF_ERROR(parts_.go_on());
  if (IsPlugged(window)) return parts_.backing.Read(window);
  window.frames.reset();
  return absl::OkStatus();
}

absl::StatusOr<bool> RamImage::LendWindow(Window& window) const {
  RETURN_IF_ERROR(parts_.go_on());
  return IsPlugged(window) && parts_.backing.Lend(window);
}

absl::StatusOr<std::vector<Extent>> RamImage::Select(
    std::span<const Extent> extents,
    absl::FunctionRef<absl::StatusOr<FrameMask>(Window&)> pick) const {
  Mutex mutex;
  std::vector<Extent> picked;
  const auto add_window = [&](Window& window) {
    RETURN_IF_ERROR(parts_.go_on());
    ASSIGN_OR_RETURN(const FrameMask frames, pick(window));
    const MutexLock lock(mutex);
    std::ranges::copy(RunsOf(window.offset, frames), std::back_inserter(picked));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(snapshot::Sweep(extents, {}, add_window));
  return Coalesce(std::move(picked));
}

absl::StatusOr<std::vector<Extent>> RamImage::Touched() const {
  return Select(Occupied(), [this](Window& window) { return parts_.backing.Touched(window); });
}

absl::StatusOr<std::vector<Extent>> RamImage::ChangedSince(
    const Image& origin, std::span<const Extent> origins_data) const {
  const std::vector<Extent> in_either = Union(parts_.backing.OccupiedWindows(), origins_data);
  const auto unshared = [this](Window& window) { return parts_.backing.Unshared(window); };
  ASSIGN_OR_RETURN(std::vector<Extent> touched,
                   Select(Intersection(plugged_, in_either), unshared));
  const std::vector<Extent> unplugged = Intersection(Complement(plugged_, size()), in_either);
  WindowBuffers buffers;
  const auto compare = [&](Window& now) -> absl::StatusOr<FrameMask> {
    ASSIGN_OR_RETURN(const WindowBuffers::Buffer buffer, buffers.Take());
    Window before = {.offset = now.offset, .frames = now.frames, .buffer = buffer->data()};
    RETURN_IF_ERROR(ReadWindow(now));
    RETURN_IF_ERROR(origin.ReadWindow(before));
    return FramesThatDiffer(now, before);
  };
  return Select(Union(std::move(touched), unplugged), compare);
}

}  // namespace kvmcore
