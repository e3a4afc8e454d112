#include <fstream>
#include <iostream>

#include <fmt/core.h>
#include <fmt/format.h>

#include "commands.h"
#include "cr3_report.h"

namespace vmm {
namespace {

using kvmcore::Cr3Model;
using kvmcore::Cr3Scenario;

constexpr size_t kMaxSweep = 32;

absl::StatusOr<std::vector<Cr3Scenario>> ScenariosOf(const Cr3Request& request) {
  const size_t points = request.entries.size() * request.shadow_pages.size();
  if (points > kMaxSweep) {
    return absl::InvalidArgumentError(
        fmt::format("a sweep has at most {} points, not {}", kMaxSweep, points));
  }
  std::vector<Cr3Scenario> scenarios;
  Cr3Scenario scenario = request.scenario;
  for (const auto& [name, mode] : kShadowModes) {
    if (mode != request.mode.value_or(points == 1 ? mode : request.scenario.mode)) continue;
    scenario.mode = mode;
    for (const uint32_t pages : request.shadow_pages) {
      scenario.shadow_pages = pages;
      for (const uint32_t entries : request.entries) {
        scenario.entries = entries;
        scenarios.push_back(scenario);
      }
    }
  }
  if (!request.chart.empty() && scenarios.size() < 2) {
    return absl::InvalidArgumentError("--chart needs a sweep, or all of the modes");
  }
  return scenarios;
}

absl::Status CheckOutputs(const Cr3Request& request) {
  if (request.csv == "-" || request.chart == "-") {
    return absl::InvalidArgumentError(
        "standard output has the table; give --csv or --chart a file");
  }
  std::error_code absent;
  const std::filesystem::path input = request.trace == "-" ? "/dev/stdin" : request.trace;
  if (equivalent(input, request.csv, absent) || equivalent(input, request.chart, absent) ||
      (!request.csv.empty() && weakly_canonical(absolute(request.csv), absent) ==
                                   weakly_canonical(absolute(request.chart, absent), absent))) {
    return absl::InvalidArgumentError("--trace, --csv and --chart must name different files");
  }
  return absl::OkStatus();
}

absl::Status Play(const Cr3Request& request, kvmcore::SwitchSink sink) {
  if (request.trace.empty()) return kvmcore::PlayWorkload(request.workload, sink);
  const std::string name = fmt::format("trace {:?}", request.trace.native());
  std::ios::sync_with_stdio(false);  // Or standard input is read a byte at a time.
  std::ifstream file;
  if (request.trace != "-") file.open(request.trace);
  if (!file) return absl::ErrnoToStatus(errno, "cannot open " + name);
  const absl::StatusOr<kvmcore::TraceSummary> summary =
      kvmcore::PlayTrace(file.is_open() ? file : std::cin, sink);
  if (!summary.ok()) {
    return absl::UnknownError(name + ": " + std::string(summary.status().message()));
  }
  if (summary->gaps != 0) {
    fmt::print(stderr, "vmm: the tracer lost events in {} places; give it a larger buffer\n",
               summary->gaps);
  }
  return absl::OkStatus();
}

struct Point {
  Cr3Scenario scenario;
  std::unique_ptr<Cr3Model> model;
};

// Every point follows one pass over the switches, which may come from a pipe. So one that cannot
// go on is dropped, and the rest are not lost with it.
absl::Status Simulate(const Cr3Request& request, std::vector<Point>& points) {
  return Play(request, [&](const kvmcore::TaskSwitch& event) {
    for (auto point = points.begin(); point != points.end();) {
      absl::Status status = point->model->Switch(event);
      if (status.ok()) {
        ++point;
      } else if (absl::IsInvalidArgument(status) && points.size() > 1) {
        Fail(status);
        point = points.erase(point);
      } else {
        return status;
      }
    }
    return absl::OkStatus();
  });
}

Cr3Rows RowsOf(const Cr3Request& request, const std::vector<Point>& points) {
  Cr3Rows rows;
  for (const Point& point : points) {
    const auto add = [&](std::optional<uint32_t> cpu, const kvmcore::Cr3Counts& counts) {
      rows.push_back({.scenario = point.scenario,
                      .cpu = cpu,
                      .counts = counts,
                      .seconds = counts.ModelledSeconds(request.costs)});
    };
    add(std::nullopt, point.model->Total());
    if (!request.per_cpu) continue;
    for (const auto& [cpu, counts] : point.model->CountsByCpu()) add(cpu, counts);
  }
  return rows;
}

absl::Status Save(const std::filesystem::path& path, const std::string& text) {
  if (std::ofstream(path) << text << std::flush) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, fmt::format("cannot write {:?}", path.native()));
}

}  // namespace

int SimCr3(const Cr3Request& request) {
  const absl::StatusOr<std::vector<Cr3Scenario>> scenarios = ScenariosOf(request);
  if (!scenarios.ok()) return Refuse(scenarios.status());
  if (const absl::Status clash = CheckOutputs(request); !clash.ok()) return Refuse(clash);

  std::vector<Point> points;
  for (const Cr3Scenario& scenario : *scenarios) {
    auto model = Cr3Model::Create(scenario);
    if (absl::IsInvalidArgument(model.status())) return Refuse(model.status());
    if (!model.ok()) return Fail(model.status());
    points.push_back({scenario, *std::move(model)});
  }
  if (const absl::Status played = Simulate(request, points); !played.ok()) return Fail(played);

  const Cr3Rows rows = RowsOf(request, points);
  fmt::print("{}", request.json ? ToJson(rows) : ToText(rows));
  absl::Status saved;
  if (!request.csv.empty()) saved.Update(Save(request.csv, ToCsv(rows)));
  if (!request.chart.empty() && points.size() > 1) saved.Update(Save(request.chart, ToChart(rows)));
  if (!saved.ok()) return Fail(saved);
  return points.size() == scenarios->size() ? kSuccess : kFailure;
}

}  // namespace vmm
