// A running machine, in this process or in a `vmm` of its own. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "c/settings.h"

namespace kvmcore::c {

class Guest {
 public:
  using Children = std::vector<std::unique_ptr<Guest>>;

  virtual ~Guest() = default;

  virtual absl::StatusOr<Children> Fork(size_t count, const Settings& settings) = 0;
  virtual absl::Status Save(const std::filesystem::path& directory, const SaveOptions& options) = 0;
  virtual absl::Status SetPaused(bool paused) = 0;
  virtual absl::Status SetMemoryLimit(uint64_t bytes) = 0;
  virtual absl::Status SetHotplug(uint64_t bytes) = 0;
  virtual absl::StatusOr<std::string> Counters() = 0;
  virtual std::string TakeWarnings() = 0;
  // As `DialVsock`, for the agent's port.
  virtual absl::StatusOr<Fd> DialAgent() = 0;
  // For what only a machine in this process can do. `what` is for the error.
  virtual absl::StatusOr<Machine*> InThisProcess(std::string_view what) = 0;

  virtual void Stop() = 0;
  // It is readable once the run has ended, and `Outcome` then says how.
  virtual int ended() const = 0;
  virtual absl::StatusOr<StopReason> Outcome() = 0;
};

using GuestOr = absl::StatusOr<std::unique_ptr<Guest>>;

GuestOr BootHere(const Settings& settings);
GuestOr RestoreHere(const std::string& snapshot, const Settings& settings);
// `snapshot` is empty, or one that need not travel.
GuestOr ReceiveHere(Fd socket, const std::string& snapshot, ReceiveOptions options,
                    const Settings& settings);

GuestOr BootInVmm(const Settings& settings);
GuestOr RestoreInVmm(const std::string& snapshot, const Settings& settings);

}  // namespace kvmcore::c
