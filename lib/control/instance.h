// What the API acts on: settings, and then the machine that was made from them. Thread-safe, but
// only one thread at a time changes the settings or starts a machine.
#pragma once

#include <memory>
#include <thread>

#include "base/mutex.h"
#include "control/confinement.h"
#include "control/log.h"
#include "control/metadata_store.h"
#include "control/metrics.h"
#include "control/process_memory.h"
#include "control/save_watch.h"
#include "control/serial_output.h"
#include "control/settings.h"
#include "kvmcore/control/control.h"

namespace kvmcore::control {

class Instance {
 public:
  explicit Instance(const ControlOptions& options);
  ~Instance();

  const std::string& id() const { return id_; }
  Log& log() { return log_; }
  Metrics& metrics() { return metrics_; }
  Confinement& confinement() { return confinement_; }
  SaveWatch& save_watch() { return save_watch_; }
  SerialOutput& serial() { return serial_; }
  MetadataStore& metadata() { return metadata_; }
  const MetadataStore& metadata() const { return metadata_; }
  std::chrono::milliseconds record_time() const { return record_time_; }

  // Once there is a machine, its present configuration.
  Settings settings() const;
  void Keep(Settings settings);

  absl::Status Boot();
  absl::Status Start(std::unique_ptr<Machine> machine);
  // While nobody uses what `machine` gave.
  absl::Status Restart();
  // Null until one has started, and then the same until a restart.
  Machine* machine() const;
  Machine* AwaitMachine();
  void Stop();

  std::string DescribeStats() const;

  // Of the snapshot that is being written.
  std::string DescribeProgress() const;

 private:
  void JoinCallbacks(MachineConfig& config);
  std::function<void()> StartBootTimer();
  void LogTheEnd(Machine& machine);
  Counts Totals() const;

  const std::string id_;
  const bool restartable_;
  const bool has_boot_timer_;
  const std::chrono::milliseconds record_time_;
  const std::function<void()> on_stop_;
  const ProcessMemory process_memory_;
  Confinement confinement_;
  Log log_{id_};
  SerialOutput serial_;
  MetadataStore metadata_;
  // It has a lock of its own, which a save takes during a freeze. `Start` waits for one under ours.
  SaveWatch save_watch_;

  mutable Mutex mutex_;
  Condition changed_;
  Settings settings_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<Machine> machine_ ABSL_GUARDED_BY(mutex_);
  std::jthread end_logger_;
  Metrics metrics_;
};

}  // namespace kvmcore::control
