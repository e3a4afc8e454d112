// A disk as either end of a copy, for while no guest is writing to it. Thread-safe.
#pragma once

#include <functional>
#include <memory>

#include "base/image.h"
#include "devices/block/backend.h"

namespace kvmcore {

// It is whole frames, and so may end in some zeros that the disk does not have.
class DiskImage final : public Image {
 public:
  // `go_on` is asked before each read, and can end the copy.
  static absl::StatusOr<DiskImage> Of(std::shared_ptr<DiskBackend> disk,
                                      std::function<absl::Status()> go_on = {});

  const std::vector<Extent>& data_extents() const { return data_; }
  uint64_t size() const override;
  absl::Status ReadWindow(Window& window) const override;

 private:
  DiskImage() = default;

  std::shared_ptr<DiskBackend> disk_;
  std::vector<Extent> data_;
  std::function<absl::Status()> go_on_;
};

class DiskSink final : public Sink {
 public:
  explicit DiskSink(DiskBackend& disk) : disk_(disk) {}
  absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;

 private:
  DiskBackend& disk_;
};

}  // namespace kvmcore
