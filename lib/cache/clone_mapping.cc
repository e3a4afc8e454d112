#include "cache/clone_mapping.h"

#include <sys/mman.h>

#include "base/bits.h"

namespace kvmcore::cache {
namespace {

using snapshot::kChunkSize;
using snapshot::RunsInChunk;
using WindowRun = std::span<const PlannedWindow>;

// Splits `windows` into runs that adjoin, have the same entry, and agree in `kind`.
template <typename Kind>
std::vector<WindowRun> SplitIntoRuns(WindowRun windows, const Kind& kind) {
  std::vector<WindowRun> runs;
  while (!windows.empty()) {
    const auto first_kind = kind(windows[0]);
    const auto belongs = [&](size_t i) {
      return windows[i].offset == windows[0].offset + i * kWindowSize &&
             windows[i].layer == windows[0].layer && kind(windows[i]) == first_kind;
    };
    size_t count = 1;
    while (count < windows.size() && belongs(count)) ++count;
    runs.push_back(windows.first(count));
    windows = windows.subspan(count);
  }
  return runs;
}

}  // namespace

absl::StatusOr<std::unique_ptr<CloneMapping>> CloneMapping::Create(const CachedImage& image,
                                                                   PageSize zeros, bool watched) {
  ASSIGN_OR_RETURN(Userfaultfd faults, Userfaultfd::Open());
  if (!faults.can_map_cached()) {
    return FailedPrecondition("the page cache needs a kernel with minor faults for userfaultfd");
  }
  ASSIGN_OR_RETURN(HostMemory host, MapEmpty(image.size(), zeros));
  std::unique_ptr<CloneMapping> mapping(
      new CloneMapping(image, std::move(host), std::move(faults), watched));
  RETURN_IF_ERROR(mapping->MapEntries());
  RETURN_IF_ERROR(mapping->GuardWhatIsNotReady());
  return mapping;
}

Extent CloneMapping::ExtentOf(WindowRun run) const {
  const uint64_t end = std::min(run.back().offset + kWindowSize, host_.size());
  return {run[0].offset, end - run[0].offset};
}

// In a process that has called mlockall, a mapping that could be read would be filled at once.
absl::Status CloneMapping::MapEntries() {
  for (const WindowRun run : SplitIntoRuns(image_.windows(), [](const auto&) { return true; })) {
    const Entry* entry = image_.EntryOf(run[0]);
    if (entry == nullptr) continue;
    const auto [offset, size] = ExtentOf(run);
    std::byte* const place = host_.data() + offset;
    const bool is_mapped =
        mmap(place, size, PROT_NONE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, entry->fd(),
             static_cast<off_t>(entry->PlaceOf(offset))) != MAP_FAILED &&
        munlock(place, size) == 0 && mprotect(place, size, PROT_READ | PROT_WRITE) == 0 &&
        madvise(place, size, MADV_DONTFORK) == 0 && madvise(place, size, MADV_DONTDUMP) == 0;
    if (!is_mapped) return ErrnoError("cannot map the page cache");
  }
  return absl::OkStatus();
}

absl::Status CloneMapping::GuardWhatIsNotReady() {
  const MutexLock lock(mutex_);
  std::vector<bool> is_ready;  // Asked once, since others may be filling the cache.
  for (const PlannedWindow& window : image_.windows()) {
    is_ready.push_back(!window.has_patch() && image_.HasWhole(window));
    states_[IndexOf(window)].has_own_pages = !window.has_patch();
  }
  const auto readiness = [&](const PlannedWindow& window) -> bool {
    return is_ready[IndexOf(window)];
  };
  for (const WindowRun run : SplitIntoRuns(image_.windows(), readiness)) {
    RETURN_IF_ERROR(readiness(run[0]) ? Open(run) : Guard(run));
  }
  return absl::OkStatus();
}

absl::Status CloneMapping::Guard(WindowRun run) {
  const HostRange range = RangeOf(ExtentOf(run));
  const auto mode = run[0].layer ? Userfaultfd::Mode::kUnmapped : Userfaultfd::Mode::kMissing;
  // An open window may be registered to be watched, and Linux does not exchange one mode for
  // another.
  if (states_[IndexOf(run[0])].is_open) RETURN_IF_ERROR(faults_.Unregister(range));
  RETURN_IF_ERROR(faults_.Register(range, mode));
  for (const PlannedWindow& window : run) states_[IndexOf(window)].is_open = false;
  return absl::OkStatus();
}

absl::Status CloneMapping::Open(WindowRun run) {
  const Extent extent = ExtentOf(run);
  const bool watches_it = watched_ && run[0].layer;
  if (watches_it && !faults_.can_map_singly()) return Guard(run);  // Faults tell us instead.

  RETURN_IF_ERROR(faults_.Unregister(RangeOf(extent)));
  for (const PlannedWindow& window : run) states_[IndexOf(window)].is_open = true;
  if (!watches_it) return absl::OkStatus();
  madvise(host_.data() + extent.offset, extent.size, MADV_NOHUGEPAGE);
  return faults_.Register(RangeOf(extent), Userfaultfd::Mode::kMapSingly);
}

void CloneMapping::StopWatching() {
  const MutexLock lock(mutex_);
  if (!std::exchange(watched_, false) || abandoned_) return;
  std::vector<bool> is_open;
  is_open.reserve(states_.size());
  for (const State& state : states_) is_open.push_back(state.is_open);
  const auto openness = [&](const PlannedWindow& window) -> bool {
    return is_open[IndexOf(window)];
  };
  for (const WindowRun run : SplitIntoRuns(image_.windows(), openness)) {
    if (!run[0].layer) continue;
    const Extent extent = ExtentOf(run);
    madvise(host_.data() + extent.offset, extent.size, MADV_HUGEPAGE);
    if (openness(run[0])) Open(run).IgnoreError();  // It is then only slower.
  }
}

bool CloneMapping::IsOpen(const PlannedWindow& window) const {
  const MutexLock lock(mutex_);
  return states_[IndexOf(window)].is_open;
}

bool CloneMapping::IsAtHand(const PlannedWindow& window, uint64_t offset) const {
  const Entry* entry = image_.EntryOf(window);
  const MutexLock lock(mutex_);
  return states_[IndexOf(window)].has_own_pages && (entry == nullptr || entry->HasChunk(offset));
}

absl::Status CloneMapping::Supply(const PlannedWindow& window, uint64_t offset, uint32_t to_write) {
  RETURN_IF_ERROR(PlaceOwnPages(window));
  ASSIGN_OR_RETURN(const bool is_cached, image_.FillChunk(window, offset));
  RETURN_IF_ERROR(OpenIfWhole(window));
  if (!window.layer) return absl::OkStatus();
  if (!is_cached) return CopyIn(window, offset, snapshot::kWholeChunk);  // The cache has no room.
  if (IsOpen(window)) {
    CopyByWriting(window, offset, to_write);
    return absl::OkStatus();
  }
  // Copying a page after it was mapped would interrupt the vCPUs.
  if (to_write != 0) RETURN_IF_ERROR(CopyIn(window, offset, to_write));
  return MapIn(window, offset, snapshot::kWholeChunk & ~to_write);
}

absl::Status CloneMapping::OpenIfWhole(const PlannedWindow& window) {
  const MutexLock lock(mutex_);
  const State& state = states_[IndexOf(window)];
  const bool is_ready = state.has_own_pages && image_.HasWhole(window);
  if (abandoned_ || state.is_open || !is_ready) return absl::OkStatus();
  return Open({&window, 1});
}

// If a discard has guarded the window again, this faults. So it must not hold the lock.
void CloneMapping::CopyByWriting(const PlannedWindow& window, uint64_t offset,
                                 uint32_t frames) const {
  const uint32_t discarded =
      snapshot::FramesOfChunk(Discarded(window.offset), offset - window.offset);
  for (const Extent& run : RunsInChunk(offset, frames & ~discarded)) {
    madvise(host_.data() + run.offset, run.size, MADV_POPULATE_WRITE);
  }
}

absl::Status CloneMapping::PlaceOwnPages(const PlannedWindow& window) {
  {
    const MutexLock lock(mutex_);
    if (states_[IndexOf(window)].has_own_pages) return absl::OkStatus();
  }
  for (size_t i = 0; i < window.patch.size(); ++i) {
    if (window.patch[i] == 0) continue;
    RETURN_IF_ERROR(CopyIn(window, window.offset + i * kChunkSize, window.patch[i]));
  }

  const MutexLock lock(mutex_);
  State& state = states_[IndexOf(window)];
  if (abandoned_ || state.has_own_pages) return absl::OkStatus();
  for (const Extent& run : RunsOf(window.offset, state.discarded)) {
    RETURN_IF_ERROR(faults_.ZeroWhereAbsent(RangeOf(run)));
  }
  state.has_own_pages = true;
  return absl::OkStatus();
}

absl::Status CloneMapping::CopyIn(const PlannedWindow& window, uint64_t offset, uint32_t frames) {
  std::array<std::byte, kChunkSize> bytes;
  ASSIGN_OR_RETURN(const uint32_t filled, image_.ReadChunk(offset / kChunkSize, frames, bytes));

  const MutexLock lock(mutex_);
  const State& state = states_[IndexOf(window)];
  if (abandoned_ || state.is_open) return absl::OkStatus();
  const uint32_t data = filled & ~snapshot::FramesOfChunk(state.discarded, offset - window.offset);
  for (const Extent& run : RunsInChunk(offset, data)) {
    RETURN_IF_ERROR(faults_.CopyWhereAbsent(RangeOf(run), &bytes[run.offset - offset]));
  }
  for (const Extent& run : RunsInChunk(offset, frames & ~data)) {
    RETURN_IF_ERROR(faults_.ZeroWhereAbsent(RangeOf(run)));
  }
  supplied_pages_ += std::popcount(data);
  return absl::OkStatus();
}

absl::Status CloneMapping::MapIn(const PlannedWindow& window, uint64_t offset, uint32_t frames) {
  const MutexLock lock(mutex_);
  const State& state = states_[IndexOf(window)];
  if (abandoned_ || state.is_open || !state.has_own_pages) return absl::OkStatus();
  for (const Extent& run : RunsInChunk(offset, frames)) {
    RETURN_IF_ERROR(faults_.MapCachedWhereAbsent(RangeOf(run)));
  }
  supplied_pages_ += std::popcount(frames);
  return absl::OkStatus();
}

// Dropping a private page would bring the entry's back, so the window is guarded again first.
absl::Status CloneMapping::Discard(Extent extent) {
  const MutexLock lock(mutex_);
  for (uint64_t at = extent.offset; at < extent.end();) {
    const uint64_t end = std::min(AlignUp(at + 1, kWindowSize), extent.end());
    const PlannedWindow* window = image_.FindWindow(at);
    if (window != nullptr && !abandoned_) {
      State& state = states_[IndexOf(*window)];
      if (state.is_open) RETURN_IF_ERROR(Guard({window, 1}));
      state.has_own_pages = false;
      state.discarded |= FramesOf({at, end - at});
    }
    at = end;
  }
  madvise(host_.data() + extent.offset, extent.size, MADV_DONTNEED);
  return absl::OkStatus();
}

FrameMask CloneMapping::Discarded(uint64_t window_offset) const {
  const PlannedWindow* window = image_.FindWindow(window_offset);
  if (window == nullptr) return {};
  const MutexLock lock(mutex_);
  return states_[IndexOf(*window)].discarded;
}

void CloneMapping::Abandon() {
  const MutexLock lock(mutex_);
  abandoned_ = true;
  faults_.Unregister(host_.range()).IgnoreError();
}

}  // namespace kvmcore::cache
