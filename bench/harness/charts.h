// Charts, which go in charts/ in the build directory. Standard error says where.
#pragma once

#include "harness/suite.h"
#include "vmm/chart.h"

namespace kvmcore::bench {

using vmm::Chart;
using vmm::Series;

void WriteChart(const std::string& name, const Chart& chart);
// A bar for each row, on a logarithmic scale.
void WriteRatioChart(const std::string& suite, const std::vector<Table>& tables);

}  // namespace kvmcore::bench
