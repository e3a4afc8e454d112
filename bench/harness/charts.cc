#include "harness/charts.h"

#include <cmath>
#include <filesystem>

#include <fmt/os.h>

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
  const auto tick = [](double x, int top, int bottom, const char* colour) {
    return fmt::format("<path d='M{:.0f} {}V{}' stroke='{}'/>\n", x, top, bottom, colour);
  };
  int y = 30;
  std::string bars;
  for (const Table& table : tables) {
    for (const Row& row : table.rows) {
      const double x = x_of(row.ratio());
      bars += fmt::format(
          "<text x='290' y='{0}' text-anchor='end'>{1}</text><path d='M480 {2}H{3:.0f}' "
          "stroke='{4}' stroke-width='11'/><text x='755' y='{0}'>{5:.3g}</text>\n",
          y + 12, row.name, y + 8, x, row.ratio() < row.target.value_or(1) ? "#d55e00" : "#0072b2",
          row.ratio());
      if (row.target) bars += tick(x_of(*row.target), y, y + 16, "black");
      y += 17;
    }
  }
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='{}' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n"
      "<text x='300' y='18'>{}: ratios to the baseline, with targets marked</text>\n",
      y + 25, suite);
  for (const double ratio : {0.01, 0.1, 1.0, 10.0, 100.0, 1000.0}) {
    svg += tick(x_of(ratio), 28, y, "#dddddd");
    svg += fmt::format("<text x='{:.0f}' y='{}' text-anchor='middle'>{}</text>\n", x_of(ratio),
                       y + 15, ratio);
  }
  WriteSvg(suite + "-ratios", svg + bars + "</svg>\n");
}

}  // namespace kvmcore::bench
