// A snapshot that is being written. Its files appear together or not at all: whatever stops it,
// they hold either the snapshot that they held before or this one.
#pragma once

#include <map>
#include <memory>

#include "snapshot/memory_writer.h"
#include "snapshot/state_file.h"

namespace kvmcore::snapshot {

class Draft {
 public:
  static absl::StatusOr<std::unique_ptr<Draft>> Begin(const SnapshotFiles& files, MemoryPlan plan);

  const SnapshotFiles& paths() const { return paths_; }  // With their links followed.
  Sink& memory() { return writer_; }
  // The sink lasts as long as the draft.
  absl::StatusOr<Sink*> AddDisk(uint32_t number, const MemoryPlan& plan);
  // Once all of the memory and the disks are written. It makes the state's catalogue itself.
  // Returns the new memory file, and then its parents.
  absl::StatusOr<Lineage> Commit(State state);

 private:
  struct Disk {
    Disk(std::unique_ptr<PartialFile> partial, MemoryPlan how)
        : file(std::move(partial)), plan(std::move(how)) {}

    const std::unique_ptr<PartialFile> file;
    const MemoryPlan plan;
    MemoryWriter writer{*file, plan};
  };

  Draft(SnapshotFiles paths, MemoryPlan plan, std::unique_ptr<PartialFile> state_file,
        std::unique_ptr<PartialFile> memory_file)
      : paths_(std::move(paths)),
        plan_(std::move(plan)),
        state_file_(std::move(state_file)),
        memory_file_(std::move(memory_file)) {}

  absl::Status FinishDisks(const Id& id, bool replaces_itself);
  absl::Status TakeTheNames(const Id& id);

  const SnapshotFiles paths_;
  const MemoryPlan plan_;
  const std::unique_ptr<PartialFile> state_file_;
  const std::unique_ptr<PartialFile> memory_file_;
  MemoryWriter writer_{*memory_file_, plan_};
  std::map<uint32_t, Disk> disks_;  // By number.
};

}  // namespace kvmcore::snapshot
