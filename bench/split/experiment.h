// Eager splitting with and without skipping levels, in Leonardo Bras's six cases.
#pragma once

#include <vector>

#include "harness/suite.h"

namespace kvmcore::bench::split {

void RegisterExperiment(bool quick);
std::vector<Table> TabulateWalks(const Results& results);
Table GainsBesidePublished(const Results& results);

}  // namespace kvmcore::bench::split
