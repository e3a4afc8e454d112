// The file that lists a working set, as docs/snapshot-format.md describes it. It is untrusted, and
// only a hint: nothing fails for want of it. Thread-compatible.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/extent.h"
#include "kvmcore/base/fd.h"
#include "snapshot/format.h"

namespace kvmcore::snapshot {

// Frames that a guest needed, all in one window.
struct ListedRun {
  static ListedRun Of(Extent extent);
  Extent extent() const { return {first_frame * kFrameSize, frames * kFrameSize}; }

  uint32_t first_frame = 0;
  uint16_t frames = 0;
  uint8_t is_written = 0;
  uint8_t is_tentative = 0;  // Only one restore has needed it, so it is not yet fetched ahead.
};

// A list is settled after this many recordings, or after one that ran for its whole time.
inline constexpr uint32_t kRecordingsToSettle = 4;

struct WorkingSetList {
  bool IsSound(uint64_t memory_size) const;

  std::vector<ListedRun> runs;  // In the order of need.
  uint32_t recordings = 0;
};

std::filesystem::path WorkingSetPath(const std::filesystem::path& memory);
void RemoveWorkingSet(const std::filesystem::path& memory);
// Makes `list` that memory file's, unless it has one that is as long.
void OfferWorkingSet(const std::filesystem::path& memory, const Id& id, uint64_t memory_size,
                     const WorkingSetList& list);

class WorkingSetFile {
 public:
  // Reads as much of the file as is sound and belongs to this snapshot, which may be nothing.
  WorkingSetFile(std::filesystem::path path, const Id& id, uint64_t memory_size);

  const WorkingSetList& list() const { return list_; }

  enum class Claim : uint8_t { kOurs, kBusy, kNotWritable };
  // One process at a time may add to the file. The rest of the methods are for that one.
  Claim ClaimToAdd();

  void Append(std::span<const ListedRun> runs);
  void SetRecordings(uint32_t count);
  void Release() { file_ = Fd(); }

 private:
  const std::filesystem::path path_;
  const Id id_;
  const uint64_t memory_size_;
  WorkingSetList list_;
  uint64_t end_ = 0;  // Of what is sound and of today's version.
  Fd file_;
};

}  // namespace kvmcore::snapshot
