// Which of the CPU's features a guest gets, and whether a host has those of a saved guest.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include <absl/status/status.h>

#include "arch/x86_64/cpuid.h"

namespace kvmcore::x86_64 {

// Leaves out each feature whose state a snapshot would not hold, and each that is unknown here.
Cpuid OnlyWhatIsSaved(Cpuid supported);

// The features that a guest may have, by the names that Linux gives them.
using FeatureNames = std::set<std::string>;
FeatureNames AllFeatureNames();
FeatureNames FeatureNamesIn(const Cpuid& cpuid);
Cpuid OnlyTheseFeatures(Cpuid cpuid, const FeatureNames& names);

// Names the first thing that a guest has been told of and the host lacks.
absl::Status CheckFeatures(const Cpuid& guest, const Cpuid& host);

// Whether a guest's TSC can go on at its rate. `can_scale` is KVM_CAP_TSC_CONTROL.
absl::Status CheckTscRate(int64_t guest_khz, int64_t host_khz, bool can_scale);

}  // namespace kvmcore::x86_64
