#include "cr3/experiment.h"

#include <fmt/core.h>

#include "harness/gains.h"
#include "mmu/hackbench/hackbench.h"
#include "support/traces.h"

namespace kvmcore::bench::cr3 {
namespace {

struct Published {
  double Added(size_t design) const { return by_design[design] - native; }

  double native;
  std::array<double, kDesigns.size()> by_design;
};

constexpr Published kTwoTasks = {1.11, {53.01, 6.36, 1.60}};  // Microseconds.
constexpr double kPublishedFlush = 0.5;

struct Hackbench {
  std::string name() const {
    return fmt::format("hackbench-{}", groups * hackbench::kTasksInAGroup);
  }

  uint32_t groups;
  Workload recording;
  Published seconds;
};

constexpr std::array kHackbenches = {
    Hackbench{1, Workload::kHackbench40, {0.25, {2.8, 0.55, 0.36}}},
    Hackbench{5, Workload::kHackbench200, {0.9, {9.4, 2.8, 2.2}}}};

// Each two-task figure adds one unknown to the last. Without the page cache, every page faults.
Cr3Costs Calibrate(uint32_t pages_touched) {
  const double trip = kTwoTasks.Added(1) - kTwoTasks.Added(2);
  return {.cr3_load = kTwoTasks.Added(2),
          .exit = trip - kPublishedFlush,
          .tlb_flush = kPublishedFlush,
          .fault = (kTwoTasks.Added(0) - kTwoTasks.Added(1)) / pages_touched - trip};
}

// In microseconds.
double TimeOfASwitch(size_t design) {
  const Switches switches = BuiltIn(Workload::kTwoTasks);
  const Cr3Scenario scenario = {.mode = kDesigns[design].mode};
  const double added =
      Simulate(switches, scenario).ModelledSeconds(Calibrate(scenario.pages_touched));
  return kTwoTasks.native + added * 1e6 / static_cast<double>(switches.size());
}

struct Assumptions {
  const char* name = "";
  Cr3Scenario scenario = {};
  bool uses_the_recording = false;
};

struct Prediction {
  Cr3Counts counts;
  double added_seconds;
};

Prediction Predict(const Hackbench& run, size_t design, const Assumptions& assumed = {}) {
  hackbench::Setting setting = {.groups = run.groups,
                                .native_seconds = run.seconds.native,
                                .scenario = assumed.scenario,
                                .costs = Calibrate(assumed.scenario.pages_touched)};
  setting.scenario.mode = kDesigns[design].mode;
  const Cr3Counts counts = assumed.uses_the_recording
                               ? Simulate(BuiltIn(run.recording), setting.scenario)
                               : Must(hackbench::Run(setting)).counts;
  return {.counts = counts, .added_seconds = counts.ModelledSeconds(setting.costs)};
}

Row Beside(const std::string& name, double modelled, double published, const char* unit) {
  return {.name = name,
          .ours = modelled,
          .baseline = published,
          .unit = unit,
          .better = Better::kHigher};
}

Table Calibration() {
  Table table = {
      "Two tasks (modelled; calibrated on these rows)", "A whole switch.", {}, "published"};
  for (size_t design = 0; design < kDesigns.size(); ++design) {
    table.rows.push_back(Beside(fmt::format("two-tasks/{}", kDesigns[design].name),
                                TimeOfASwitch(design), kTwoTasks.by_design[design], "us"));
  }
  return table;
}

Table Predictions(const Hackbench& run) {
  Table table = {run.name() + " (modelled; predictions)",
                 "Time added to a native run. A ratio of 1 is no error. Each group after the\n"
                 "first changes the assumption that it names.",
                 {},
                 "published"};
  const std::array all_assumptions = {
      Assumptions{.name = "added"},
      Assumptions{.name = "pool-256", .scenario = {.shadow_pages = 256}},
      Assumptions{.name = "4-pages", .scenario = {.pages_touched = 4}},
      Assumptions{.name = "keep-tlb", .scenario = {.tlb_survives_exits = true}},
      Assumptions{.name = "linux-6.12", .uses_the_recording = true}};
  for (const Assumptions& assumed : all_assumptions) {
    for (size_t design = 0; design < kDesigns.size(); ++design) {
      const Prediction prediction = Predict(run, design, assumed);
      table.rows.push_back(Beside(fmt::format("{}/{}/{}", run.groups * hackbench::kTasksInAGroup,
                                              assumed.name, kDesigns[design].name),
                                  prediction.added_seconds * 1e3, run.seconds.Added(design) * 1e3,
                                  "ms"));
      table.rows.back().published = fmt::format("(modelled: {} switches, {} hits)",
                                                prediction.counts.switches, prediction.counts.hits);
    }
  }
  return table;
}

}  // namespace

std::vector<Table> TabulatePredictions() {
  return {Calibration(), Predictions(kHackbenches[0]), Predictions(kHackbenches[1])};
}

Table GainsBesidePublished() {
  Table table = GainsTable("The cr3 cache (modelled)",
                           "Speed as a share of native. The costs are calibrated on two-tasks.");
  for (size_t design = 0; design < kDesigns.size(); ++design) {
    table.rows.push_back(GainRow(fmt::format("cr3/two-tasks/{}", kDesigns[design].name),
                                 kTwoTasks.native / TimeOfASwitch(design),
                                 kTwoTasks.native / kTwoTasks.by_design[design]));
  }

  Chart chart = GainsChart("hackbench under shadow paging (modelled): seconds");
  for (const Design& design : kDesigns) AddLabel(chart, design.name);
  for (const Hackbench& run : kHackbenches) {
    const Published& seconds = run.seconds;
    Series modelled = {.name = run.name(), .values = {}, .colour = chart.series.size() / 2};
    for (size_t design = 0; design < kDesigns.size(); ++design) {
      const double whole_run = seconds.native + Predict(run, design).added_seconds;
      modelled.values.push_back(whole_run);
      table.rows.push_back(GainRow(fmt::format("cr3/{}/{}", run.name(), kDesigns[design].name),
                                   seconds.native / whole_run,
                                   seconds.native / seconds.by_design[design]));
    }
    chart.series.push_back(modelled);
    chart.series.push_back({.name = "published",
                            .values = {seconds.by_design.begin(), seconds.by_design.end()},
                            .colour = modelled.colour,
                            .dashed = true});
  }
  WriteChart("cr3", chart);
  return table;
}

}  // namespace kvmcore::bench::cr3
