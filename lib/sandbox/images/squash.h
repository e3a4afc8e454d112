// Makes one SquashFS image of layers, with no privileges, through tar2sqfs.
#pragma once

#include <filesystem>
#include <span>

#include <absl/status/status.h>

#include "kvmcore/snapshot/files.h"

namespace kvmcore::sandbox {

// Each layer is a tar file or a directory, and the lowest comes first.
absl::Status Squash(std::span<const std::filesystem::path> layers, bool have_whiteouts,
                    const std::filesystem::path& image, const Progress& progress);

}  // namespace kvmcore::sandbox
