// The keys and the limits of a store, which docs/store-format.md describes.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore::store {

inline constexpr auto kSnapshotsFolder = "snapshots/";
inline constexpr auto kPacksFolder = "packs/";
inline constexpr auto kLeasesFolder = "leases/";
inline constexpr auto kScratchFolder = "scratch/";  // Only a directory has it.

inline constexpr size_t kMaxNameSize = 200;
inline constexpr uint64_t kMaxObjectSize = 1_GiB;
inline constexpr size_t kMaxListedObjects = 10'000'000;
inline constexpr size_t kMaxSnapshotChunks = size_t{8} << 20;

inline constexpr uint64_t kPackSize = 16_MiB;  // A pack ends with the chunk that reaches it.
inline constexpr uint32_t kMaxPackChunks = 16'384;

inline constexpr std::chrono::hours kLeaseTime{1};

// So many requests are made at once.
inline constexpr size_t kConnections = 16;

// The key of the snapshot with that name, if it can be one's.
absl::StatusOr<std::string> SnapshotKey(const std::string& name);

// Whether the key is one that we give to those. A prefix may hold other people's objects too.
bool IsLeaseOrScratch(const std::string& key);

// What a pack's key says of it.
struct PackName {
  static std::optional<PackName> Parse(const std::string& key);
  std::string Key() const;

  std::string writer;  // The id of the push, in hexadecimal.
  uint32_t number = 0;
  uint32_t chunks = 0;
  bool is_hot = false;  // It holds a working set, in the order of need.
};

}  // namespace kvmcore::store
