// Writes one memory file. `WriteWindow` is thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <vector>

#include "base/image.h"
#include "base/mutex.h"
#include "kvmcore/snapshot/files.h"
#include "snapshot/memory_index.h"
#include "snapshot/partial_file.h"

namespace kvmcore::snapshot {

// What kind of memory file to write.
struct MemoryPlan {
  MemoryFormat format = MemoryFormat::kPacked;
  uint64_t size = 0;
  // A diff holds every frame that it is given, even zeros, and leaves the rest to its parents.
  bool diff = false;
  Lineage parents = {};  // A plain diff's may be unknown.
  // For a raw file: its index goes in the state file, and a diff's zeros are written, not holes.
  bool plain = false;
  std::optional<uint64_t> witness = {};  // As `MemoryIndex::witness`.
  Lineage needed = {};                   // Files that some diff needs, and that must stay.
};

class MemoryWriter final : public Sink {
 public:
  // Both outlive this.
  MemoryWriter(const PartialFile& file, const MemoryPlan& plan) : file_(file), plan_(plan) {}

  absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;
  // Ends the file, and returns its index. `path` is where the file will be, and is absolute.
  absl::StatusOr<std::shared_ptr<const MemoryIndex>> Finish(const std::filesystem::path& path,
                                                            const Id& id);

 private:
  bool is_raw() const { return plan_.format == MemoryFormat::kRaw; }

  // What the file has of a window from an earlier call. `TakeBack` moves it into the window.
  struct Earlier {
    FrameMask held;
    FrameMask data;
  };
  absl::StatusOr<Earlier> TakeBack(Window& window, const FrameMask& named);
  absl::Status ReadBack(const Chunk& chunk, uint32_t frames, std::byte* place) const;

  absl::Status WriteRaw(Window& window, const FrameMask& held, const FrameMask& written);
  absl::Status WritePacked(Window& window, const FrameMask& held);
  void AddToIndex(std::span<const Chunk> chunks) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status KeepTheDiskBusy(uint64_t more_bytes);

  const PartialFile& file_;
  const MemoryPlan& plan_;
  std::atomic<uint64_t> written_ = 0;
  Mutex mutex_;
  std::map<uint64_t, std::vector<Chunk>> chunks_ ABSL_GUARDED_BY(mutex_);  // By window.
  uint64_t packed_end_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kvmcore::snapshot
