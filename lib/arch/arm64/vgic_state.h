// Saves and restores KVM's GIC and ITS. Saving writes their tables into guest memory.
#pragma once

#include "arch/arm64/vgic.h"
#include "arch/state_items.h"

namespace kvmcore::arm64 {

absl::Status SaveGic(const VgicDevice& gic, arch::BoardState& state);
// After memory and the vCPUs, and before any ITS.
absl::Status RestoreGic(const VgicDevice& gic, const arch::BoardState& state);

absl::Status SaveKernelIts(const VgicDevice& its, arch::StateItems& saved);
absl::Status RestoreKernelIts(const VgicDevice& its, const arch::StateItems& saved);

}  // namespace kvmcore::arm64
