// Where a snapshot is, and how it holds memory. Plain data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace kvmcore {

// The two files of one snapshot.
struct SnapshotFiles {
  // Under the names that `vmm` gives them.
  static SnapshotFiles In(const std::filesystem::path& directory) {
    return {directory / "state", directory / "memory"};
  }

  std::filesystem::path state;
  std::filesystem::path memory;
};

// Of the memory file.
enum class MemoryFormat : uint8_t {
  kPacked,  // Compressed, and checked as it is read.
  kRaw,     // A sparse image, which clones map and share.
};

// Called now and then during long work, on the caller's thread, with counts of bytes.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace kvmcore
