// A snapshot holds each disk in a file of its own, which has the format of a memory file.
#pragma once

#include <filesystem>

#include "snapshot/format.h"

namespace kvmcore::snapshot {

inline constexpr uint32_t kMaxDisks = 32;

// `number` counts all of the machine's disks. The name has the snapshot's id in it, so a new
// snapshot's files are never in the way of those that it replaces.
std::filesystem::path DiskPath(const std::filesystem::path& state, uint32_t number,
                               const Id& snapshot);

// What that file has for an id in its label.
Id DiskId(uint32_t number, Id snapshot);

void RemoveDiskFiles(const std::filesystem::path& state, const Id& snapshot);

}  // namespace kvmcore::snapshot
