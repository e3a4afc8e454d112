// Holds some frames of an image in memory, to be written out later. It is filled as a sink, once
// for each window, and then read as an image. Thread-safe.
#pragma once

#include <map>
#include <memory>

#include "base/image.h"
#include "base/mapping.h"
#include "base/mutex.h"

namespace kvmcore::snapshot {

class Staging final : public Sink, public Image {
 public:
  // `room` is the most bytes that it will be given, and is not zero.
  static absl::StatusOr<std::unique_ptr<Staging>> Create(uint64_t image_size, uint64_t room);

  absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;
  uint64_t size() const override { return image_size_; }
  // For just the frames that it was given.
  absl::Status ReadWindow(Window& window) const override;

 private:
  // The frames of one window, with no gaps between them.
  struct Held {
    FrameMask frames;
    std::byte* bytes;
  };

  Staging(uint64_t image_size, Mapping room) : image_size_(image_size), room_(std::move(room)) {}

  const uint64_t image_size_;
  const Mapping room_;
  mutable Mutex mutex_;
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Held> windows_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::snapshot
