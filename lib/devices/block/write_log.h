// The blocks of a disk that have been written. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "devices/block/backend.h"
#include "memory/sparse_bits.h"

namespace kvmcore {

// A write is added once it has ended, well or not. So whoever reads a block after taking it from
// here sees that write.
class WriteLog {
 public:
  void Add(Extent extent) {
    if (extent.size == 0) return;
    const MutexLock lock(mutex_);
    blocks_.Add(extent.offset / kDiskBlockSize, (extent.end() - 1) / kDiskBlockSize);
  }
  // The disk has got another image.
  void Break() {
    const MutexLock lock(mutex_);
    is_broken_ = true;
  }

  // These give nothing once it is broken. `Take` also empties it.
  std::optional<std::vector<Extent>> Extents() const {
    const MutexLock lock(mutex_);
    return ExtentsSoFar();
  }
  std::optional<std::vector<Extent>> Take() {
    const MutexLock lock(mutex_);
    std::optional<std::vector<Extent>> extents = ExtentsSoFar();
    blocks_ = {};
    return extents;
  }

 private:
  std::optional<std::vector<Extent>> ExtentsSoFar() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (is_broken_) return std::nullopt;
    std::vector<Extent> extents;
    blocks_.VisitRuns([&](uint64_t first, uint64_t count) {
      Extend(extents, {.offset = first * kDiskBlockSize, .size = count * kDiskBlockSize});
    });
    return extents;
  }

  mutable Mutex mutex_;
  SparseBits blocks_ ABSL_GUARDED_BY(mutex_);
  bool is_broken_ ABSL_GUARDED_BY(mutex_) = false;
};

// Those of one disk, each for as long as someone holds it. For the device's thread.
class WriteLogs {
 public:
  std::shared_ptr<WriteLog> Start() {
    std::erase_if(logs_, [](const std::weak_ptr<WriteLog>& log) { return log.expired(); });
    auto log = std::make_shared<WriteLog>();
    logs_.push_back(log);
    return log;
  }

  void Add(Extent extent) const {
    for (const std::weak_ptr<WriteLog>& log : logs_) {
      if (const auto held = log.lock()) held->Add(extent);
    }
  }

  void Break() {
    for (const std::weak_ptr<WriteLog>& log : std::exchange(logs_, {})) {
      if (const auto held = log.lock()) held->Break();
    }
  }

 private:
  std::vector<std::weak_ptr<WriteLog>> logs_;
};

}  // namespace kvmcore
