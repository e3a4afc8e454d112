// The pages that a restored guest needs first, kept beside its memory file in the order of need, as
// in REAP (Ustiugov et al., ASPLOS 2021). The file is only a cache, and nothing fails for want of
// it.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "base/event.h"
#include "base/mutex.h"
#include "paging/pager_access.h"
#include "snapshot/memory_image.h"

namespace kvmcore::snapshot {

// That of the memory file, if it has one.
void RemoveWorkingSet(const std::filesystem::path& memory);

// Has `pager` take the recorded pages, on a thread, until `stop`. Empty if there are none. If the
// pager takes them all, `on_done` hears where in the file they end.
absl::StatusOr<std::jthread> StartReplay(const MemoryImage& image, PagerAccess& pager,
                                         const std::stop_token& stop,
                                         std::function<void(uint64_t end)> on_done = {});

// A source that adds what is read to the image's working set, until one restored guest has run for
// the whole of `time`. One restore at a time does so. Thread-safe.
class Recorder final : public PageSource {
 public:
  static constexpr uint64_t kMaxBytes = 1_GiB;

  Recorder(std::shared_ptr<MemoryImage> image, std::chrono::milliseconds time);
  ~Recorder() override { closing_.Signal(); }

  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override;
  // Only the time in which the guest runs counts.
  void SetRunning(bool running);
  // Begins to record, at the `end` of what earlier restores did. Call it once their pages are in
  // memory, so that those will not be read and recorded again.
  void AppendAt(uint64_t end);

 private:
  // False if the recorder is closed first.
  bool AwaitRunningTime();
  void Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish(bool time_is_up);

  const std::shared_ptr<MemoryImage> image_;
  const std::chrono::milliseconds time_;
  const Event closing_;
  const Event running_changed_;
  std::atomic<bool> running_ = false;
  Mutex mutex_;
  Fd file_ ABSL_GUARDED_BY(mutex_);                      // Empty unless this restore records.
  std::optional<uint64_t> end_ ABSL_GUARDED_BY(mutex_);  // Nothing until the replay is done.
  std::vector<Extent> extents_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::byte> pages_ ABSL_GUARDED_BY(mutex_);
  std::jthread clock_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::snapshot
