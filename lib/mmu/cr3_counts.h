// Arithmetic on `Cr3Counts` that embedders do not need.
#pragma once

#include "kvmcore/mmu/cr3_model.h"

namespace kvmcore {

Cr3Counts CountsSince(const Cr3Counts& earlier, Cr3Counts now);

}  // namespace kvmcore
