// Firecracker's kind of diff: a plain file with data for each page that was written, and holes for
// the rest. Clients merge it onto a base by those extents, or have it written over that base.
#pragma once

#include <filesystem>

#include "snapshot/memory_writer.h"

namespace kvmcore::snapshot {

// Plans such a diff of `memory` at `path`. `extents` comes with the pages that were written, and
// gains those that a file already at `path` stands for. `plan` comes with the machine's latest
// snapshots as its parents, keeps those that the diff can still name, and gains a witness.
absl::Status PlanPlainDiff(const Image& memory, const std::filesystem::path& path,
                           std::vector<Extent>& extents, MemoryPlan& plan);

}  // namespace kvmcore::snapshot
