// RAM that the kernel supplies. What has never been touched is zeros.
#include "machine/ram/backing.h"
#include "snapshot/sweep.h"

namespace kvmcore {
namespace {

class AnonymousRam final : public RamBacking {
 public:
  explicit AnonymousRam(const RamMapping& mapping) : RamBacking(mapping) {}

  absl::Status Read(Window& window) const override {
    window.frames = pagemap().Touched(window);
    return CopyOut(window);
  }

  std::vector<Extent> OccupiedWindows() const override { return pagemap().TouchedWindows(); }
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
