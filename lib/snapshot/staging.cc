#include "snapshot/staging.h"

#include <sys/mman.h>

#include "base/bits.h"

namespace kvmcore::snapshot {

// It is filled while a guest waits, and so is worth huge pages.
absl::StatusOr<std::unique_ptr<Staging>> Staging::Create(uint64_t image_size, uint64_t room) {
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(AlignUp(room, kWindowSize), kWindowSize,
                                                    MAP_PRIVATE | MAP_ANONYMOUS));
  madvise(mapping.data(), mapping.size(), MADV_HUGEPAGE);
  return std::unique_ptr<Staging>(new Staging(image_size, std::move(mapping)));
}

absl::Status Staging::WriteWindow(Window& window, const FrameMask& /*zeros*/) {
  std::byte* next = nullptr;
  {
    const MutexLock lock(mutex_);
    next = room_.data() + used_;
    used_ += window.frames.count() * kFrameSize;
    windows_[window.offset] = {.frames = window.frames, .bytes = next};
  }
  return window.ForEachRun(window.frames, [&](uint64_t /*offset*/, std::span<std::byte> run) {
    std::memcpy(next, run.data(), run.size());
    next += run.size();
    return absl::OkStatus();
  });
}

absl::Status Staging::ReadWindow(Window& window) const {
  const std::byte* next = nullptr;
  {
    const MutexLock lock(mutex_);
    const Held& held = windows_.at(window.offset);
    window.frames = held.frames;
    next = held.bytes;
  }
  return window.ForEachRun(window.frames, [&](uint64_t /*offset*/, std::span<std::byte> run) {
    std::memcpy(run.data(), next, run.size());
    next += run.size();
    return absl::OkStatus();
  });
}

}  // namespace kvmcore::snapshot
