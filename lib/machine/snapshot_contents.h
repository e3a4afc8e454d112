// What an open `Snapshot` holds.
#pragma once

#include "kvmcore/machine/snapshot.h"
#include "machine/saved_state.h"
#include "snapshot/store.h"

namespace kvmcore {

struct Snapshot::Contents {
  snapshot::State file;
  int64_t file_time = 0;  // When that was last modified.
  SavedState state;
  std::shared_ptr<snapshot::MemoryImage> image;  // Null if it was opened without its memory.
};

}  // namespace kvmcore
