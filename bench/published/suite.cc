// Every figure of the five patch series, beside ours. See docs/published.md.
#include "harness/suite.h"

#include "async-pf/experiment.h"
#include "cr3/experiment.h"
#include "lpi/experiment.h"
#include "memslot/parts.h"
#include "split/experiment.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) {
  memslot::RegisterBookkeeping(quick);
  async_pf::RegisterExperiment(quick, async_pf::VcpusForThisHost());
  lpi::RegisterExperiment(quick, lpi::Cases::kPublished);
  split::RegisterExperiment(quick);
}

std::vector<Table> Tabulate(const Results& results) {
  return {memslot::GainsBesidePublished(results), async_pf::GainsBesidePublished(results),
          lpi::GainsBesidePublished(results), cr3::GainsBesidePublished(),
          split::GainsBesidePublished(results)};
}

}  // namespace kvmcore::bench
