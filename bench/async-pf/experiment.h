// Gleb Natapov's experiment: how much other tasks get done while some wait for evicted pages.
#pragma once

#include "harness/suite.h"

namespace kvmcore::bench::async_pf {

// The published host had a core for each vCPU. With fewer, it would run another vCPU while one
// waits, and there would be no idle time to win back.
uint32_t VcpusForThisHost();

void RegisterExperiment(bool quick, uint32_t vcpus);
// Adds a row for the workers and one for the faulters, at each delay.
void AddRows(const Results& results, uint32_t vcpus, const std::string& prefix, Table& table);
// Needs the results for `VcpusForThisHost`.
Table GainsBesidePublished(const Results& results);

}  // namespace kvmcore::bench::async_pf
