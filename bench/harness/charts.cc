#include "harness/charts.h"

#include <cmath>
#include <filesystem>

#include <fmt/os.h>

#include "vmm/svg.h"

namespace kvmcore::bench {
namespace {

void WriteSvg(const std::string& name, const std::string& svg) {
  const std::filesystem::path path = KVMCORE_BINARY_DIR "/charts/" + name + ".svg";
  std::filesystem::create_directories(path.parent_path());
  fmt::output_file(path.string()).print("{}", svg);
  fmt::print(stderr, "Chart: {}\n", path.string());
}

}  // namespace

void WriteChart(const std::string& name, const Chart& chart) { WriteSvg(name, DrawSvg(chart)); }

void WriteRatioChart(const std::string& suite, const std::vector<Table>& tables) {
  const auto x_of = [](double ratio) {
    return 480 + 90 * std::clamp(std::log10(ratio), -2.0, 3.0);
  };
  std::vector<Row> rows;
  for (const Table& table : tables) rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  constexpr double kTop = 30;
  constexpr double kRowHeight = 17;
  const double bottom = kTop + kRowHeight * static_cast<double>(rows.size());

  vmm::Svg svg(820, bottom + 25);
  svg.Text({300, 18}, "start", suite + ": ratios to the baseline, with targets marked");
  for (const double ratio : {0.01, 0.1, 1.0, 10.0, 100.0, 1000.0}) {
    svg.Line({{x_of(ratio), kTop - 2}, {x_of(ratio), bottom}}, {.colour = "#dddddd"});
    svg.Text({x_of(ratio), bottom + 15}, "middle", fmt::format("{}", ratio));
  }

  double y = kTop;
  for (const Row& row : rows) {
    const char* colour = row.ratio() < row.target.value_or(1) ? "#d55e00" : "#0072b2";
    svg.Text({290, y + 12}, "end", row.name);
    svg.Line({{x_of(1), y + 8}, {x_of(row.ratio()), y + 8}}, {.colour = colour, .width = 11});
    svg.Text({755, y + 12}, "start", fmt::format("{:.3g}", row.ratio()));
    if (row.target) {
      svg.Line({{x_of(*row.target), y}, {x_of(*row.target), y + 16}}, {.colour = "black"});
    }
    y += kRowHeight;
  }
  WriteSvg(suite + "-ratios", svg.Finish());
}

}  // namespace kvmcore::bench
