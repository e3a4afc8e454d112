// Writes one memory file.
#pragma once

#include <vector>

#include "snapshot/memory_image.h"
#include "snapshot/partial_file.h"

namespace kvmcore::snapshot {

struct MemoryPlan {
  MemoryFormat format;
  uint64_t size;
  std::vector<Extent> extents;  // What to read. The rest is the base's, or else zeros.
  WindowReader read;
  bool diff = false;     // The file holds all of `extents`, even their zeros.
  Lineage parents = {};  // Of a diff. A plain one's base may be unknown.
  bool plain = false;    // For a raw file: it has no index, and a diff's zeros are not holes.
  Progress progress = {};
  Lineage needed = {};  // By some diff, and so not to be replaced.
};

// `path` is where `file` will be, and is absolute.
absl::StatusOr<std::shared_ptr<const MemoryIndex>> WriteMemory(const PartialFile& file,
                                                               const std::filesystem::path& path,
                                                               const Id& id,
                                                               const MemoryPlan& plan);

}  // namespace kvmcore::snapshot
