// Firecracker's kind of diff: a plain file with data for each page that was written, and holes for
// the rest. Clients merge it onto a base by those extents, or have it written over that base.
#pragma once

#include <filesystem>

#include "snapshot/memory_writer.h"

namespace kvmcore::snapshot {

// `plan` comes with the written pages and the machine's latest snapshots. This adds what the file
// now at `path` stands for, and keeps only those parents that the diff can still name.
void PlanPlainDiff(const std::filesystem::path& path, MemoryPlan& plan);

}  // namespace kvmcore::snapshot
