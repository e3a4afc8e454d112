// The nameless files that hold one image as the forks of a machine have had it. Each fork adds a
// layer with what has changed. For one thread.
//
// A new layer takes in the latest if that is at most twice its size. So each layer is less than
// half of the one below, the stack stays shallow, and a fork's cost does not grow with their
// number.
#pragma once

#include <memory>
#include <vector>

#include "snapshot/memory_image.h"

namespace kvmcore::snapshot {

class LayerStack {
 public:
  // Children inherit stacks, so generations could otherwise make one of any depth.
  static constexpr size_t kMaxFiles = 32;

  struct Plan {
    std::vector<Extent> extents;    // What the new layer must hold.
    std::vector<MemoryFile> below;  // If there are none, it must hold the whole image instead.
  };

  LayerStack() = default;
  // For a machine that began as `origin`, whose files are never taken in.
  explicit LayerStack(std::shared_ptr<const MemoryImage> origin) : latest_(std::move(origin)) {}

  const MemoryImage* latest() const { return latest_.get(); }
  // `changes` are those since `latest()`.
  Plan PlanLayer(std::vector<Extent> changes) const;
  // `image` is a new layer, over the files that a plan gave.
  void Adopt(std::shared_ptr<const MemoryImage> image);

 private:
  std::shared_ptr<const MemoryImage> latest_;
  size_t inherited_files_ = latest_ ? latest_->files().size() : 0;
};

}  // namespace kvmcore::snapshot
