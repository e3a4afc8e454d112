#include "snapshot/layer_stack.h"

#include <algorithm>

namespace kvmcore::snapshot {

LayerStack::Plan LayerStack::PlanLayer(std::vector<Extent> changes) const {
  if (!latest_) return {};
  std::span<const MemoryFile> below = latest_->files();
  while (below.size() > inherited_files_) {
    const std::vector<Extent> held = below[0].HeldExtents();
    if (TotalSize(held) > 2 * TotalSize(changes)) break;
    changes = Union(std::move(changes), held);
    below = below.subspan(1);
  }
  if (below.size() >= kMaxFiles) return {};
  return {.extents = std::move(changes), .below = {below.begin(), below.end()}};
}

void LayerStack::Adopt(std::shared_ptr<const MemoryImage> image) {
  inherited_files_ = std::min(inherited_files_, image->files().size() - 1);
  latest_ = std::move(image);
}

}  // namespace kvmcore::snapshot
