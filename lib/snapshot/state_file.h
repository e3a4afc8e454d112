// A snapshot's state file. It is untrusted.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "snapshot/memory_index.h"
#include "snapshot/partial_file.h"

namespace kvmcore::snapshot {

inline constexpr uint64_t kMaxStateSize = 64_MiB;

struct State {
  Id id;
  std::string contents;              // Nothing here looks into them.
  uint32_t version = kStateVersion;  // Of those contents.
  Catalogue catalogue = {};
};

absl::StatusOr<State> ReadState(const std::filesystem::path& path);
absl::StatusOr<State> ReadState(const InputFile& file);
absl::Status WriteState(const PartialFile& file, const State& state);

// The label of a state file or a working set, if the file begins with one that has `magic`.
std::optional<Label> ReadLabel(const std::filesystem::path& path, const Magic& magic);

}  // namespace kvmcore::snapshot
