#include "chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "svg.h"

namespace vmm {
namespace {

constexpr double kLeft = 90;
constexpr double kRight = 590;
constexpr double kTop = 50;
constexpr double kBottom = 390;
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"};

// The y axis, measured in grid lines.
struct Axis {
  explicit Axis(const Chart& chart) : logarithmic(chart.scale == Scale::kLogarithmic) {
    if (!logarithmic) return;
    low = 99;
    high = -99;
    for (const Series& series : chart.series) {
      low = std::min(low, static_cast<int>(std::floor(LineOf(std::ranges::min(series.values)))));
      high = std::max(high, static_cast<int>(LineOf(std::ranges::max(series.values)) + 1));
    }
  }

  double LineOf(double value) const { return logarithmic ? std::log10(value) : value / 20; }
  std::string Label(int line) const {
    return logarithmic ? fmt::format("{:.{}f}", std::pow(10, line), std::max(-line, 0))
                       : fmt::format("{}%", line * 20);
  }

  bool logarithmic;
  int low = 0;
  int high = 5;
};

}  // namespace

std::string DrawSvg(const Chart& chart) {
  const Axis axis(chart);
  const auto y_of = [&](double line) {
    return std::lerp(kBottom, kTop, (line - axis.low) / (axis.high - axis.low));
  };
  const auto x_of = [&](size_t i) {
    const std::vector<double>& at = chart.positions;
    return std::lerp(kLeft, kRight, (at[i] - at.front()) / (at.back() - at.front()));
  };

  Svg svg(800, 425);
  svg.Text({kLeft, 25}, "start", chart.title);
  for (int line = axis.low; line <= axis.high; ++line) {
    svg.Line({{kLeft, y_of(line)}, {kRight, y_of(line)}}, {.colour = "#dddddd"});
    svg.Text({kLeft - 8, y_of(line) + 4}, "end", axis.Label(line));
  }
  for (size_t i = 0; i < chart.labels.size(); ++i) {
    svg.Text({x_of(i), kBottom + 20}, "middle", chart.labels[i]);
  }

  double legend_y = kTop;
  for (const Series& series : chart.series) {
    std::vector<Svg::Point> points;
    points.reserve(series.values.size());
    for (const double value : series.values) {
      points.push_back({x_of(points.size()), y_of(axis.LineOf(value))});
    }
    const Svg::Stroke stroke = {
        .colour = kColours.at(series.colour), .width = 2, .dashed = series.dashed};
    svg.Line(points, stroke);
    svg.Line({{kRight + 20, legend_y}, {kRight + 45, legend_y}}, stroke);
    svg.Text({kRight + 52, legend_y + 4}, "start", series.name);
    legend_y += 22;
  }
  return svg.Finish();
}

}  // namespace vmm
