// The subcommands. Each takes its parsed flags and returns the exit status.
#pragma once

#include <absl/status/status.h>

#include "cr3_request.h"
#include "kvmcore/control/control.h"
#include "kvmcore/mmu/split_model.h"

namespace vmm {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongCall = 2;

// Starts a machine from `Control::config`, or leaves that to the API's clients.
using Launch = std::function<absl::Status(kvmcore::Control&)>;

int Run(kvmcore::ControlOptions options, const Launch& launch);
int Doctor(bool json);
int SimCr3(const Cr3Request& request);
int SimSplit(const kvmcore::SplitScenario& scenario, bool json);

// Prints `error` and returns kFailure.
int Fail(const absl::Status& error);
// The same, but returns kWrongCall.
int Refuse(const absl::Status& error);

}  // namespace vmm
