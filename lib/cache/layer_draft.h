// One of a fork's files while it is being written. It is a raw memory file with no name. In memory
// it is also its own entry of the cache, which children map as it is.
#pragma once

#include <atomic>
#include <memory>
#include <set>

#include "snapshot/memory_image.h"
#include "snapshot/memory_writer.h"

namespace kvmcore::cache {

// A child maps a window from a layer only if that has all of it, and must otherwise copy what the
// layer has. So this widens `changes` to each window of which they are more than a patch.
std::vector<Extent> WidenForMapping(std::vector<Extent> changes, uint64_t image_size);

class LayerDraft final : public Sink {
 public:
  // With no `directory` it is in memory. Of `plan` it takes only the size, and whether it is a
  // diff.
  static absl::StatusOr<std::unique_ptr<LayerDraft>> Begin(const std::filesystem::path& directory,
                                                           const snapshot::MemoryPlan& plan);

  absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;
  // To write a chunk again, it has to read the rest of that back.
  bool is_quick() const override { return is_in_memory_ && is_empty_; }
  // Returns the image that it makes with the files below it.
  absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> Finish(
      const snapshot::Id& id, std::vector<snapshot::MemoryFile> below);

 private:
  LayerDraft(std::unique_ptr<snapshot::PartialFile> file, snapshot::MemoryPlan plan,
             bool is_in_memory)
      : file_(std::move(file)), plan_(std::move(plan)), is_in_memory_(is_in_memory) {}

  bool ShouldMakeHuge(const Window& window);
  absl::Status Allocate(Extent extent) const;
  absl::Status FillHolesAndSeal(const snapshot::MemoryIndex& index) const;

  const std::unique_ptr<snapshot::PartialFile> file_;
  const snapshot::MemoryPlan plan_;
  const bool is_in_memory_;
  snapshot::MemoryWriter writer_{*file_, plan_};
  std::atomic<bool> is_empty_ = true;
  Mutex mutex_;
  std::set<uint64_t> huge_windows_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::cache
