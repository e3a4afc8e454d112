#include "machine/ram/ram_image.h"

#include "base/mutex.h"
#include "snapshot/sweep.h"

namespace kvmcore {

absl::StatusOr<RamImage> RamImage::Of(const GuestMemory& memory, const RamLayout& layout,
                                      const RamBacking& backing,
                                      std::function<absl::Status()> go_on) {
  std::vector<Slot> slots;
  memory.View().ForEachSlot([&](const Slot& slot) {
    if (!slot.flags.kvm_only) slots.push_back(slot);
  });

  std::vector<Extent> plugged;
  for (const Slot& slot : slots) {
    const std::vector<Extent> place = layout.ExtentsOf(std::array{slot.range()});
    const bool is_ours =
        place.size() == 1 && slot.host.data() == backing.host().data() + place[0].offset;
    if (!is_ours) {
      return InvalidArgument("slot {} is not the machine's own, and cannot be saved", slot.range());
    }
    plugged.push_back(place[0]);
  }
  return RamImage(backing, std::move(plugged), std::move(go_on));
}

// Slots begin where windows do, so a window's first byte decides.
bool RamImage::IsPlugged(const Window& window) const {
  const auto next = std::ranges::upper_bound(plugged_, window.offset, {}, &Extent::end);
  return next != plugged_.end() && next->offset <= window.offset;
}

absl::Status RamImage::ReadWindow(Window& window) const {
  RETURN_IF_ERROR(go_on_());
  if (IsPlugged(window)) return backing_.Read(window, pagemap_);
  window.frames.reset();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Extent>> RamImage::Touched() const {
  Mutex mutex;
  std::vector<Extent> touched;
  const auto add_run = [&](uint64_t offset, std::span<std::byte> run) {
    const MutexLock lock(mutex);
    touched.push_back({offset, run.size()});
    return absl::OkStatus();
  };
  const auto add_window = [&](Window& window) {
    RETURN_IF_ERROR(go_on_());
    ASSIGN_OR_RETURN(const FrameMask frames, backing_.Touched(window, pagemap_));
    return window.ForEachRun(frames, add_run);
  };
  RETURN_IF_ERROR(snapshot::Sweep(plugged_, {}, add_window));
  return Coalesce(std::move(touched));
}

}  // namespace kvmcore
