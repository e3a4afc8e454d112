// RAM that is a private mapping of a raw memory file. The kernel serves its faults, and machines
// that map the same file share every page that they have not written.
#include "machine/ram/backing.h"

namespace kvmcore {
namespace {

class MappedRam final : public RamBacking {
 public:
  MappedRam(const HostMemory& host, std::shared_ptr<snapshot::MemoryImage> image)
      : RamBacking({.host = host}), image_(std::move(image)) {}

  // What the guest has not written comes from the file, whose index knows its zeros.
  absl::Status Read(Window& window) const override {
    return ReadOver(*image_, pagemap().Touched(window), window);
  }

  std::vector<Extent> OccupiedWindows() const override {
    return Union(pagemap().TouchedWindows(), image_->DataWindows());
  }

  absl::Status CheckSource() const override { return image_->files()[0].file().CheckNotShrunk(); }

 private:
  const std::shared_ptr<snapshot::MemoryImage> image_;
};

}  // namespace

BackingOr MapRam(const std::shared_ptr<snapshot::MemoryImage>& image) {
  const int fd = image->files()[0].file().fd();
  ASSIGN_OR_RETURN(const HostMemory host,
                   HostMemory::File(fd, /*offset=*/0, image->size(), Sharing::kCopyOnWrite));
  return std::make_unique<MappedRam>(host, image);
}

}  // namespace kvmcore
