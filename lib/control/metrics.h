// Lines of JSON with Firecracker's counters, and ours. Once configured, it writes one every minute
// and on destruction. Each name is "group.name". Thread-safe.
#pragma once

#include <functional>
#include <thread>

#include "base/event.h"
#include "base/mutex.h"
#include "control/fields.h"
#include "devices/count.h"
#include "kvmcore/control/control.h"

namespace kvmcore::control {

class Metrics {
 public:
  struct Sources {
    std::function<std::string()> own_json;
    std::function<Counts()> totals;  // A line has what each has gained since the one before.
  };

  Metrics(const ControlOptions& options, Sources sources)
      : id_(options.id), sources_(std::move(sources)), values_(options.metrics) {}
  ~Metrics() { closing_.Signal(); }

  absl::Status Configure(Fields& fields);
  // `request` is null for one that could not be read.
  void CountRequest(const ControlRequest* request, bool failed);
  // For what has just succeeded. It stands in every later line.
  void NoteLatency(const std::string& name, std::chrono::steady_clock::time_point start);
  absl::Status Flush();

 private:
  std::string Line(const Counts& totals, const std::string& own_json) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string id_;
  const Sources sources_;
  const Event closing_;
  Mutex flush_mutex_;  // Totals are reported in the order in which they were read.
  Mutex mutex_;
  Fd file_ ABSL_GUARDED_BY(mutex_);
  bool emits_id_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, std::string> properties_ ABSL_GUARDED_BY(mutex_);
  Counts values_ ABSL_GUARDED_BY(mutex_);
  Counts requests_ ABSL_GUARDED_BY(mutex_);  // Since the last line.
  Counts reported_ ABSL_GUARDED_BY(mutex_);  // The totals at that.
  std::jthread thread_;
};

// The sums over all devices, and each disk's and card's own under a group such as "block_root".
Counts TotalsOf(const MachineStats& stats);

}  // namespace kvmcore::control
