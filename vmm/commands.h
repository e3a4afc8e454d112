// The subcommands. Each takes its parsed flags and returns the exit status.
#pragma once

#include <absl/status/status.h>

#include "cr3_request.h"
#include "detach.h"
#include "kvmcore/control/control.h"
#include "kvmcore/mmu/split_model.h"
#include "owner.h"

namespace vmm {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongCall = 2;

// Starts a machine from `Control::config`, or leaves that to the API's clients.
using Launch = std::function<absl::Status(kvmcore::Control&)>;

// What a run has to do with its guest, beside attending it.
class Errand {
 public:
  struct Outcome {
    int status;
    absl::Status error = {};  // To be printed.
  };

  virtual ~Errand() = default;

  // Whether standard input and output are not the console's.
  virtual bool takes_the_streams() const = 0;
  // Once the machine has started, and before the API answers.
  virtual absl::Status Prepare(kvmcore::Machine& machine) = 0;
  // The run ends with the result, if there is one. It calls `on_begun` unless it fails first.
  virtual std::optional<Outcome> Do(kvmcore::Machine& machine,
                                    const std::function<void()>& on_begun) = 0;
  // Whether it takes a signal that would otherwise end the run. Thread-safe.
  virtual bool Signal(int signal) = 0;
};

struct RunExtras {
  // It is destroyed once the machine has stopped, and before that is.
  std::unique_ptr<Errand> errand = nullptr;
  std::optional<Detached> detached = {};
  Owner owner = {};
};

int Run(kvmcore::ControlOptions options, const Launch& launch, RunExtras extras);
// The whole program. The first argument is its name.
int Main(std::span<char*> arguments);
int Doctor(bool json);
int SimCr3(const Cr3Request& request);
int SimSplit(const kvmcore::SplitScenario& scenario, bool json);

// Prints `error` and returns kFailure.
int Fail(const absl::Status& error);
// The same, but returns kWrongCall.
int Refuse(const absl::Status& error);

}  // namespace vmm
