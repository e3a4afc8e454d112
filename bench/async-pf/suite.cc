// Asynchronous faults with one vCPU, and with one for each core.
#include "harness/suite.h"

#include <fmt/core.h>

#include "async-pf/experiment.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) {
  async_pf::RegisterExperiment(quick, 1);
  const uint32_t vcpus = async_pf::VcpusForThisHost();
  if (vcpus != 1) async_pf::RegisterExperiment(quick, vcpus);
}

std::vector<Table> Tabulate(const Results& results) {
  constexpr auto kMeaning =
      "2 GiB held to 512 MiB, on the real swap file and with delays added to its reads.\n"
      "workers is the counting tasks' rate, and faulters the pages written.\n"
      "The baseline has asynchronous faults off.";
  const uint32_t vcpus = async_pf::VcpusForThisHost();
  Table one = {"One vCPU, with one task of each kind", kMeaning};
  Table each = {fmt::format("The published shape, with {} vCPUs for this host", vcpus), kMeaning};
  async_pf::AddRows(results, 1, "", one);
  async_pf::AddRows(results, vcpus, "per-core/", each);
  return {one, each};
}

}  // namespace kvmcore::bench
