// RAM that the kernel supplies. What has never been touched is zeros. After a fork, parts of it are
// a private mapping of what its children map.
#include <sys/mman.h>

#include "base/mapping.h"
#include "machine/ram/backing.h"
#include "snapshot/sweep.h"

namespace kvmcore {
namespace {

class AnonymousRam final : public RamBacking {
 public:
  explicit AnonymousRam(const RamMapping& mapping) : RamBacking(mapping) {}

  absl::Status Read(Window& window) const override {
    window.frames = Touched(window);
    return CopyOut(window);
  }

  bool Lend(Window& window) const override {
    window.frames = Touched(window);
    window.buffer = host().data() + window.offset;
    return true;
  }

  FrameMask Touched(const Window& window) const override {
    return IsShared(window) ? window.frames : pagemap().Touched(window);
  }

  FrameMask Unshared(const Window& window) const override {
    return IsShared(window) ? pagemap().Touched(window) : window.frames;
  }

  std::vector<Extent> OccupiedWindows() const override {
    return Union(pagemap().TouchedWindows(), shared_);
  }

  bool can_share() const override { return !has_reserved_pages(); }

  // It goes by the bytes, so that no write is lost even if the dirty log has missed it.
  absl::Status ShareWith(const InputFile& file, Extent windows) override {
    ASSIGN_OR_RETURN(Mapping theirs, MapPrivately(file, windows));
    std::byte* const ours = host().data() + windows.offset;
    for (uint64_t at = 0; at < windows.size; at += kFrameSize) {
      const bool differs = std::memcmp(theirs.data() + at, ours + at, kFrameSize) != 0;
      if (differs) std::memcpy(theirs.data() + at, ours + at, kFrameSize);
    }
    RETURN_IF_ERROR(theirs.MoveOver(ours));
    shared_ = Union(std::move(shared_), {&windows, 1});
    return absl::OkStatus();
  }

 private:
  bool IsShared(const Window& window) const {
    const auto next = std::ranges::upper_bound(shared_, window.offset, {}, &Extent::end);
    return next != shared_.end() && next->offset <= window.offset;
  }

  static absl::StatusOr<Mapping> MapPrivately(const InputFile& file, Extent extent) {
    ASSIGN_OR_RETURN(Mapping mapping,
                     Mapping::Create(extent.size, kWindowSize, MAP_PRIVATE | MAP_NORESERVE,
                                     file.fd(), extent.offset));
    madvise(mapping.data(), mapping.size(), MADV_DONTDUMP);
    madvise(mapping.data(), mapping.size(), MADV_POPULATE_READ);
    return mapping;
  }

  std::vector<Extent> shared_;  // Only a fork changes it, and no save runs beside one.
};

}  // namespace

std::unique_ptr<RamBacking> MakeAnonymousRam(const RamMapping& mapping) {
  return std::make_unique<AnonymousRam>(mapping);
}

// The image is read straight into place, which saves a copy and leaves its zeros untouched.
BackingOr LoadAnonymousRam(const RamMapping& mapping, const Image& image,
                           const Progress& progress) {
  const auto load = [&](Window window) {
    window.buffer = mapping.host.data() + window.offset;
    return image.ReadWindow(window);
  };
  const Extent all = {.offset = 0, .size = image.size()};
  RETURN_IF_ERROR(snapshot::Sweep({&all, 1}, progress, load));
  return MakeAnonymousRam(mapping);
}

}  // namespace kvmcore
