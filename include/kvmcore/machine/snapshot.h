// A saved machine, for `Machine::Save` and `Machine::Restore`. Thread-safe.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/machine/config.h"
#include "kvmcore/snapshot/files.h"

namespace kvmcore {

// For `Machine::Save`.
struct SaveOptions {
  MemoryFormat format = MemoryFormat::kPacked;
  // Only the pages written since the machine was last saved or restored. That snapshot is the
  // parent, and is named by its path relative to this one's.
  bool diff = false;
  // From now on, as a later diff needs. It costs the guest its huge pages.
  bool track_dirty_pages = true;
  // Lets a full snapshot replace one that the machine's latest diff needs.
  bool orphan_diffs = false;
  Progress progress = {};
  // Writes a raw memory file as Firecracker does, whatever `format` says: as long as the memory,
  // and for a diff with data for each written page and holes for the rest. Such a diff needs
  // neither an earlier snapshot nor dirty tracking, and may be written over its base.
  bool plain = false;
  // Lets the relative paths of disks and of the vsock socket count from where the restore runs.
  bool keep_relative_paths = false;

  // Holds all of every disk, and not only the overlays, so that a restore needs no image.
  bool with_disks = false;
  // Copies while the guest runs, and holds it only for its last changes. Not with `plain`.
  bool live = false;
  // A request to stop ends the save with a cancelled error, as if it had failed.
  std::stop_token cancel = {};
};

// For `Machine::Capture` and `Machine::Fork`. These are as in `SaveOptions`.
struct ForkOptions {
  Progress progress = {};
  std::stop_token cancel = {};
};

// For `Machine::Restore`.
struct RestoreOptions {
  bool eager = false;             // Load all memory first.
  bool track_dirty_pages = true;  // As in `SaveOptions`.
  // A restore lists the pages that the guest needs in this much of its running time, and later ones
  // fetch those ahead of it. Zero lists nothing.
  std::chrono::milliseconds record_time = std::chrono::seconds(10);
  // The socket of a page fault handler of Firecracker's kind, which then supplies the memory.
  std::filesystem::path fault_handler = {};
  Progress progress = {};
  // Moves kvmclock on by the time since the save. Only on x86-64.
  bool advance_clock = false;
  // Supplies the memory, as a raw memory file would hold it, in the place of that file.
  std::shared_ptr<PageSource> page_source = {};
};

// A disk of which a snapshot holds some or all.
struct SnapshotDisk {
  std::string id;
  uint64_t size = 0;
  bool stands_alone = false;  // Otherwise it needs the image that its overlay was on.
  uint64_t data_bytes = 0;    // These two are as for the memory.
  uint64_t stored_bytes = 0;
};

// For `Snapshot::info`.
struct SnapshotInfo {
  std::string id;            // Random, in hexadecimal.
  uint32_t version = 0;      // Of the files' format.
  std::string architecture;  // "x86_64" or "arm64".
  MemoryFormat format = MemoryFormat::kPacked;
  uint64_t data_bytes = 0;                     // Of pages in its own file that are not zeros.
  uint64_t stored_bytes = 0;                   // What those take there.
  std::vector<std::filesystem::path> parents;  // Their memory files, nearest first.
  std::vector<SnapshotDisk> disks = {};
};

// A cheap handle, from which any number of machines can be restored.
class Snapshot {
 public:
  // Reads the state, and the index of each memory file in the chain. For a `fault_handler` or a
  // `page_source`, leave `files.memory` empty.
  static absl::StatusOr<Snapshot> Open(const SnapshotFiles& files);

  SnapshotInfo info() const;
  // `base`, with the saved machine's sizes and devices. For `Restore`, change only what is the
  // host's: paths, network backends, the memory limit and callbacks. Add your own devices again.
  MachineConfig config(MachineConfig base = {}) const;

  // A warning for each disk of `config` that may not be as the guest left it.
  std::vector<absl::Status> CheckDisks(const MachineConfig& config) const;

  // Reads and checks all memory and disks, the parents' too, and that each base is unchanged.
  absl::Status Verify(const Progress& progress = {}) const;
  // Puts its memory in the page cache, and evicts others for that. Fails if not all of it fits.
  absl::Status Warm(const CacheOptions& cache, const Progress& progress = {}) const;

  // Writes the same snapshot with no parent. `files` may be its own, but not a parent's.
  absl::Status Merge(const SnapshotFiles& files, MemoryFormat format,
                     const Progress& progress = {}) const;

  // Writes one of `info().disks` to a new file, as a sparse raw image. `disk` is from `config()`,
  // and its `path` may be changed to where the base is now.
  absl::Status ExportDisk(const DiskConfig& disk, const std::filesystem::path& file,
                          const Progress& progress = {}) const;

 private:
  friend class Machine;
  friend struct SnapshotInternals;
  struct Contents;
  explicit Snapshot(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

}  // namespace kvmcore
