// For setting a gain that we measured beside the one that was published.
#pragma once

#include <string>

#include "harness/charts.h"
#include "harness/suite.h"

namespace kvmcore::bench {

inline Table GainsTable(const std::string& title, const std::string& meaning) {
  return {.title = title, .meaning = meaning, .baseline = "published"};
}

inline Row GainRow(const std::string& name, double measured, double published) {
  return {.name = name,
          .ours = measured,
          .baseline = published,
          .unit = "x",
          .better = Better::kHigher};
}

inline Chart GainsChart(const std::string& title) {
  return {.title = title, .labels = {}, .positions = {}};
}

// At the next whole position.
inline void AddLabel(Chart& chart, const std::string& label) {
  chart.positions.push_back(static_cast<double>(chart.labels.size()));
  chart.labels.push_back(label);
}

// Draws a table of gains as two lines. A row's label is its name without the suite's.
inline void WriteGainsChart(const std::string& name, const Table& table) {
  Chart chart = GainsChart(table.title);
  Series published = {.name = "published", .values = {}, .colour = 5, .dashed = true};
  Series ours = {.name = "ours", .values = {}, .colour = 0};
  for (const Row& row : table.rows) {
    AddLabel(chart, row.name.substr(row.name.find('/') + 1));
    published.values.push_back(row.baseline);
    ours.values.push_back(row.ours);
  }
  chart.series = {published, ours};
  WriteChart(name, chart);
}

}  // namespace kvmcore::bench
