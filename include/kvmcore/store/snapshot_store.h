// Snapshots in an object store, as chunks that related ones share. Any number of processes and
// hosts may use one store at once. Thread-safe.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "kvmcore/machine/snapshot.h"
#include "kvmcore/store/object_store.h"

namespace kvmcore {

struct StoreOptions {
  // Where fetched chunks are kept, and made if it is not there. By default kvmcore in
  // $XDG_CACHE_HOME or ~/.cache. Whoever can write there can change what guests read.
  std::filesystem::path cache_directory = {};
  uint64_t cache_size = 16_GiB;
  // How long a request may go on failing. After that, so does the call or the guest that made it.
  std::chrono::milliseconds deadline = std::chrono::minutes(5);
  // Told of an outage and of its end, on any thread, for as long as an opened snapshot is in use.
  std::function<void(const absl::Status&)> on_warning = {};
  // Fails all that waits for the store. A machine that waits for it cannot be destroyed till then.
  std::stop_token cancel = {};
};

struct StoredSnapshot {
  std::string name;
  std::string id;
  std::chrono::system_clock::time_point pushed;
  uint64_t memory_bytes = 0;
  uint64_t stored_bytes = 0;  // Of its chunks, which others may share.
};

struct PushReport {
  uint64_t stored_bytes = 0;  // As in `StoredSnapshot`.
  uint64_t sent_bytes = 0;
};

struct CollectReport {
  uint64_t removed_packs = 0;
  uint64_t kept_packs = 0;
};

class SnapshotStore {
 public:
  explicit SnapshotStore(std::shared_ptr<ObjectStore> objects, StoreOptions options = {})
      : objects_(std::move(objects)), options_(std::move(options)) {}

  // Stores it with its parents and its working set, in the place of any that has this name. It
  // sends only the chunks that the store lacks, and so goes on where a failed push stopped.
  absl::StatusOr<PushReport> Push(const Snapshot& snapshot, const std::string& name,
                                  const Progress& progress = {}) const;

  // Fetches the state. Memory and disks follow as they are needed, and `Collect` spares them for
  // as long as the result, or a machine that is restored from it, exists.
  absl::StatusOr<Snapshot> Open(const std::string& name) const;
  // The same, but first puts all of it in the cache on disk, or fails. It then needs no store.
  absl::StatusOr<Snapshot> Warm(const std::string& name, const Progress& progress = {}) const;
  // Writes it as an ordinary snapshot with no parent.
  absl::Status Pull(const std::string& name, const SnapshotFiles& files,
                    const Progress& progress = {}) const;

  // In order of name.
  absl::StatusOr<std::vector<StoredSnapshot>> List() const;
  // Its chunks stay until the next `Collect`.
  absl::Status Remove(const std::string& name) const;
  // Removes each pack of chunks that no snapshot, push or running guest needs.
  absl::StatusOr<CollectReport> Collect() const;

 private:
  std::shared_ptr<ObjectStore> objects_;
  StoreOptions options_;
};

}  // namespace kvmcore
