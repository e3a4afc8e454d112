// A snapshot as users name it: by its directory, by its two files, or by its place in a store.
#pragma once

#include <filesystem>
#include <functional>

#include "kvmcore/control/control.h"
#include "kvmcore/store/snapshot_store.h"

namespace vmm {

struct SnapshotName {
  bool is_stored() const;
  kvmcore::SnapshotFiles files() const {
    return memory_file.empty() ? kvmcore::SnapshotFiles::In(path)
                               : kvmcore::SnapshotFiles{path, memory_file};
  }

  // For a command that runs no guest.
  absl::StatusOr<kvmcore::Snapshot> Open() const;

  // For one that does. Call this before there is any thread, and its result once the process is
  // confined by `options`. With `eager`, the disks are then no longer only in the store.
  using Opener = std::function<absl::StatusOr<kvmcore::Snapshot>(const kvmcore::MachineConfig&)>;
  absl::StatusOr<Opener> PrepareForGuest(bool eager, kvmcore::ControlOptions& options) const;

  std::filesystem::path path;  // Or a URL.
  std::filesystem::path memory_file;
  kvmcore::StoreOptions store;
};

}  // namespace vmm
