// A captured machine or a stored snapshot as open files, which can be passed to another process.
#pragma once

#include <filesystem>
#include <vector>

#include "kvmcore/base/fd.h"
#include "kvmcore/machine/snapshot.h"
#include "snapshot/chunk_supplier.h"

namespace kvmcore {

struct Handover {
  struct File {
    Fd fd;
    std::filesystem::path path;  // Empty unless it is a file of the parent's own snapshot.
    std::shared_ptr<snapshot::ChunkSupplier> supplier = {};  // For a file that is only an index.
  };
  using Image = std::vector<File>;  // Newest first.

  static absl::StatusOr<Handover> Of(const Snapshot& captured);
  // The files are checked as a snapshot's are.
  absl::StatusOr<Snapshot> Open() &&;

  Fd state;
  std::vector<Image> images;  // The memory, and then each disk that the state holds.
};

}  // namespace kvmcore
