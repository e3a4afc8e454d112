// What the forks of one machine are made of, one after another: a stack of layers for its memory
// and one for each disk, and what has been written since the latest. For one thread at a time.
#pragma once

#include <map>

#include "machine/disks/disk_copy.h"
#include "machine/ram/ram_image.h"
#include "snapshot/layer_stack.h"

namespace kvmcore {

class ForkSeries {
 public:
  using Layers = std::vector<snapshot::MemoryFile>;

  explicit ForkSeries(const RamLayout& layout) : layout_(layout) {}

  // For a machine that began as a snapshot or a fork, whose files its children can use too.
  // `to_compare` has the same bytes as `origin`, and outlives this.
  void StartFrom(std::shared_ptr<const snapshot::MemoryImage> origin, const Image& to_compare);
  void StartFrom(const SavedDisk& origin, std::shared_ptr<WriteLog> since);

  // These two say what the next layer needs, beside the changes that its image will tell of.
  absl::StatusOr<snapshot::LayerStack::Plan> PlanMemory(const RamImage& memory);
  // It completes `copy`, and returns the files below.
  absl::StatusOr<Layers> PlanDisk(const DiskBackend& disk, DiskCopy& copy);

  // All the layers of a fork have been written.
  void NoteForked(std::shared_ptr<const snapshot::MemoryImage> memory,
                  std::unique_ptr<DirtyLogging::Holder> since);
  void NoteForked(const SavedDisk& disk, std::shared_ptr<WriteLog> since);

  // The next fork then finds the memory's changes by comparing.
  void StopLogging();

 private:
  struct Disk {
    snapshot::LayerStack layers;
    HeldDisk record;
    std::shared_ptr<WriteLog> since;
  };

  absl::StatusOr<std::vector<Extent>> FindChanges(const RamImage& memory);

  const RamLayout& layout_;
  snapshot::LayerStack memory_;
  // Changes are found with one of these two. A log is quicker, but costs the guest its huge pages.
  const Image* to_compare_ = nullptr;
  std::unique_ptr<DirtyLogging::Holder> log_;
  std::vector<Extent> changes_;     // Taken from that. They outlast a fork that fails.
  std::map<uint32_t, Disk> disks_;  // By number.
};

}  // namespace kvmcore
