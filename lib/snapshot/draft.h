// A snapshot that is being written. Its two files appear together or not at all: whatever stops it,
// they hold either the snapshot that they held before or this one.
#pragma once

#include <memory>

#include "snapshot/memory_writer.h"
#include "snapshot/state_file.h"

namespace kvmcore::snapshot {

class Draft {
 public:
  static absl::StatusOr<std::unique_ptr<Draft>> Begin(const SnapshotFiles& files, MemoryPlan plan);

  Sink& memory() { return writer_; }
  // Once all of the memory is written. It makes the state's catalogue itself. Returns the new
  // memory file, and then its parents.
  absl::StatusOr<Lineage> Commit(State state);

 private:
  Draft(SnapshotFiles paths, MemoryPlan plan, std::unique_ptr<PartialFile> state_file,
        std::unique_ptr<PartialFile> memory_file)
      : paths_(std::move(paths)),
        plan_(std::move(plan)),
        state_file_(std::move(state_file)),
        memory_file_(std::move(memory_file)) {}

  absl::Status TakeTheNames(const Id& id);

  const SnapshotFiles paths_;
  const MemoryPlan plan_;
  const std::unique_ptr<PartialFile> state_file_;
  const std::unique_ptr<PartialFile> memory_file_;
  MemoryWriter writer_{*memory_file_, plan_};
};

}  // namespace kvmcore::snapshot
