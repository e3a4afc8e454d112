// What an open `Snapshot` holds.
#pragma once

#include "kvmcore/machine/snapshot.h"
#include "machine/saved_state.h"
#include "snapshot/memory_image.h"
#include "snapshot/state_file.h"

namespace kvmcore {

struct Snapshot::Contents {
  snapshot::State file;             // The state file as it was read, for a merge to write again.
  std::filesystem::path file_path;  // With its links followed. A fork has none.
  int64_t file_time = 0;            // When that was last modified.
  SavedState state;
  MachineConfig config;  // The state's shape and former bindings, with defaults for the rest.
  std::shared_ptr<snapshot::MemoryImage> image;  // Null if it was opened without its memory.
  std::vector<SavedDisk> disks;                  // One for each of the state's `held_disks`.
};

struct SnapshotInternals {
  using Images = std::vector<std::shared_ptr<snapshot::MemoryImage>>;

  static const Snapshot::Contents& ContentsOf(const Snapshot& snapshot) {
    return *snapshot.contents_;
  }
  // One that has no place, as a fork's. `disks` has an image for each disk that `state` holds.
  static absl::StatusOr<Snapshot> Assemble(snapshot::State state,
                                           std::shared_ptr<snapshot::MemoryImage> memory,
                                           const Images& disks);
};

}  // namespace kvmcore
