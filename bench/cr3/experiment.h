// The cr3-cache model beside Ingo Molnar's figures.
#pragma once

#include <array>
#include <vector>

#include "harness/suite.h"
#include "kvmcore/mmu/cr3_model.h"

namespace kvmcore::bench::cr3 {

struct Design {
  const char* name;
  ShadowMode mode;
};

inline constexpr std::array kDesigns = {Design{"no-page-cache", ShadowMode::kNoPageCache},
                                        Design{"page-cache", ShadowMode::kPageCache},
                                        Design{"cr3-cache", ShadowMode::kCr3Cache}};

std::vector<Table> TabulatePredictions();
Table GainsBesidePublished();

}  // namespace kvmcore::bench::cr3
