// Eager page splitting, by each way of walking the tables.
#include "harness/suite.h"

#include "split/experiment.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) { split::RegisterExperiment(quick); }

std::vector<Table> Tabulate(const Results& results) { return split::TabulateWalks(results); }

}  // namespace kvmcore::bench
