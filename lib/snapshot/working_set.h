// The pages that a restored guest needs first, in the order of need, as in REAP (Ustiugov et al.,
// ASPLOS 2021). Thread-safe.
//
// The first restores of a snapshot list all that they need. Once the list has settled, a page joins
// it only when two restores have missed it, so that one stray guest does not slow all the others.
#pragma once

#include <map>

#include "base/mutex.h"
#include "snapshot/memory_image.h"
#include "snapshot/working_set_file.h"

namespace kvmcore::snapshot {

class WorkingSet {
 public:
  static constexpr uint64_t kMaxBytes = 1_GiB;

  // The list is beside the memory file. If that cannot be written, it goes on at `spare_place`,
  // which may be empty.
  WorkingSet(const MemoryImage& image, const std::filesystem::path& spare_place);

  // What is worth fetching ahead of the guest.
  std::vector<ListedRun> SureRuns() const;
  WorkingSetList SureList() const;
  bool is_settled() const;

  // Makes this the one restore that adds to the list. False if another is, or nobody can.
  bool BeginRecording();
  // Call it when the guest first runs.
  void CountRecording();
  // These do nothing unless it is recording. `written` is a part of `needed`.
  void Note(Extent needed);
  void Note(uint64_t window_offset, const FrameMask& needed, const FrameMask& written);
  // Writes out what has been noted.
  void Flush();
  void EndRecording(bool ran_whole_time);

 private:
  // What is listed of one window.
  struct Listed {
    FrameMask sure;
    FrameMask written;
    FrameMask tentative;
    FrameMask missed_here;  // By this restore, whose second miss of a page does not count.
  };

  uint32_t recordings() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void IndexTheLists() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(uint64_t window_offset, const FrameMask& frames, ListedRun kind)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Index(const ListedRun& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::vector<WorkingSetFile> files_ ABSL_GUARDED_BY(mutex_);
  WorkingSetFile* recording_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::map<uint64_t, Listed> listed_ ABSL_GUARDED_BY(mutex_);  // By the window's offset.
  uint64_t sure_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<ListedRun> unwritten_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::snapshot
