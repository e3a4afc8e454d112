// Whether a disk image is still as a saved guest left it.
#pragma once

#include <cstdint>
#include <filesystem>

#include <absl/status/status.h>

namespace kvmcore {

// Times are as `ModificationTime` gives them.
struct ImageAtSave {
  std::filesystem::path path;
  int64_t modified = 0;       // At the save. Older snapshots do not say, and have 0.
  int64_t snapshot_time = 0;  // Of the state file, which stands in for it then.
};

// `image` is the saved one, or a copy of it. The error is a warning. An image that cannot be read
// gets none, since opening it will say.
absl::Status CheckUnchanged(const ImageAtSave& disk, const std::filesystem::path& image);

}  // namespace kvmcore
