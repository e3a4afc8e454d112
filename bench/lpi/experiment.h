// Oliver Upton's stress test, on the locked list, on his posted series and on our design.
#pragma once

#include <vector>

#include "harness/suite.h"

namespace kvmcore::bench::lpi {

enum class Cases : uint8_t { kPublished, kAll };

void RegisterExperiment(bool quick, Cases cases);
std::vector<Table> TabulateAllCases(const Results& results);
Table GainsBesidePublished(const Results& results);

}  // namespace kvmcore::bench::lpi
