// A disk as either end of a copy. Thread-safe, but for `TakeChanges`.
#pragma once

#include <functional>
#include <memory>

#include "base/image.h"
#include "devices/block/backend.h"
#include "devices/block/write_log.h"

namespace kvmcore {

// It is whole frames, and so may end in some zeros that the disk does not have.
class DiskImage final : public LiveImage {
 public:
  // `log` may be null if nobody writes. `go_on` is asked before each read, and can end the copy.
  static absl::StatusOr<DiskImage> Of(std::shared_ptr<DiskBackend> disk,
                                      std::shared_ptr<WriteLog> log = nullptr,
                                      std::function<absl::Status()> go_on = {});

  // It goes on from the last `TakeChanges`.
  const std::shared_ptr<WriteLog>& log() const { return log_; }
  absl::StatusOr<std::vector<Extent>> TakeChanges() override;

  const std::vector<Extent>& data_extents() const { return data_; }
  uint64_t size() const override;
  absl::Status ReadWindow(Window& window) const override;

 private:
  DiskImage() = default;

  std::shared_ptr<DiskBackend> disk_;
  std::shared_ptr<WriteLog> log_;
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
