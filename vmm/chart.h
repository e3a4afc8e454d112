// Line charts as SVG, for `vmm sim` and the benchmarks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vmm {

struct Series {
  std::string name;
  std::vector<double> values;  // One for each position.
  size_t colour;
  bool dashed = false;
};

enum class Scale : uint8_t { kLogarithmic, kPercent };

struct Chart {
  std::string title;
  std::vector<std::string> labels;  // Along the x axis.
  std::vector<double> positions;    // Of the labels, on a linear scale.
  std::vector<Series> series = {};
  Scale scale = Scale::kLogarithmic;  // Of the y axis.
};

std::string DrawSvg(const Chart& chart);

}  // namespace vmm
