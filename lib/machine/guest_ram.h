// A machine's RAM: one host mapping that holds boot memory and then the hot-pluggable region, where
// its parts lie for the guest, and what has changed in it since the last snapshot.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "devices/memory_plug.h"
#include "machine/ram_backing.h"
#include "memory/page_set.h"
#include "snapshot/store.h"

namespace kvmcore {

struct RamLayout {
  struct Part {
    GuestRange guest;
    uint64_t offset;  // In the mapping, and so in a snapshot's memory.
  };

  explicit RamLayout(const MachineConfig& config);

  // The parts of sorted `ranges` that are RAM.
  std::vector<Extent> ExtentsOf(std::span<const GuestRange> ranges) const;

  std::vector<Part> boot;
  Part hotplug = {};  // Empty for none.
  uint64_t size = 0;
  GuestAddress end;  // Of the highest part.
};

class GuestRam {
 public:
  // Makes slots for the boot memory. The rest of the arguments are `RamBacking`'s.
  static absl::StatusOr<std::unique_ptr<GuestRam>> Create(GuestMemory& memory,
                                                          const MachineConfig& config,
                                                          const RamOrigin* origin,
                                                          const RamBacking::OnFailure& on_failure);

  const RamLayout& layout() const { return layout_; }
  RamBacking& backing() const { return *backing_; }
  Pager* pager() const { return backing_->pager(); }
  MemoryPlug::Region HotplugRegion();

  // Before a kernel is loaded; for a restore, once the slots are as they were saved.
  void BeginDiffFromOrigin();
  // While nobody writes the memory or changes its slots. It gives up if `go_on` fails.
  absl::Status Save(const SnapshotFiles& files, const snapshot::State& state,
                    const SaveOptions& options, absl::FunctionRef<absl::Status()> go_on);

 private:
  GuestRam(GuestMemory& memory, const MachineConfig& config) : memory_(memory), layout_(config) {}

  absl::StatusOr<std::vector<Slot>> Slots() const;
  std::vector<Extent> ExtentsOf(std::span<const Slot> slots) const;
  absl::Status StartLogging(std::span<const Slot> slots);
  absl::StatusOr<snapshot::Lineage> CheckedLineage() const;
  absl::Status PlanDiff(const SnapshotFiles& files, const Fd& pagemap, snapshot::MemoryPlan& plan);
  std::vector<Extent> Changes();

  GuestMemory& memory_;
  const RamLayout layout_;
  std::unique_ptr<RamBacking> backing_;
  std::atomic<bool> logging_ = false;
  std::unique_ptr<DirtyTracker> tracker_;
  snapshot::Lineage lineage_;  // The latest snapshot of this memory, and its parents.
  // Whether `tracker_` has seen every write since that snapshot or, if there is none, the start.
  bool knows_changes_ = false;
  PageSet changed_;  // Those writes. They outlast a snapshot that fails.
};

}  // namespace kvmcore
