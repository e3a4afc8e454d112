// Line charts with logarithmic axes, as SVG.
#pragma once

#include <string>
#include <vector>

namespace kvmcore::bench {

struct Series {
  std::string name;
  std::vector<double> values;  // Positive, one for each position.
  size_t colour;
  bool dashed = false;
};

struct Chart {
  std::string title;
  std::vector<std::string> labels;  // Along the x axis.
  std::vector<double> positions;    // Of the labels, on a linear scale.
  std::vector<Series> series = {};
};

// Writes charts/<name>.svg in the build directory, and says so on standard error.
void WriteChart(const std::string& name, const Chart& chart);

}  // namespace kvmcore::bench
