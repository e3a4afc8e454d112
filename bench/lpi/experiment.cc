#include "lpi/experiment.h"

#include <span>

#include <fmt/core.h>

#include "harness/gains.h"
#include "lpi/traffic.h"

namespace kvmcore::bench::lpi {
namespace {

struct Case {
  const char* name;
  Shape shape;
  // Oliver Upton's LPIs per second.
  double published_before = 0;
  double published_series = 0;

  double published_gain() const { return published_series / published_before; }
  std::string Of(const char* design) const { return fmt::format("{}/{}", name, design); }
};

constexpr std::array kCases = {
    Case{"v1-d1-e1", {1, 1, 1, 1'000'000}, 780'151, 1'255'291},
    Case{"v16-d16-e16", {16, 16, 16, 10'000}, 437'082, 5'078'226},
    Case{"v16-d16-e17", {16, 16, 17, 10'000}, 506'447, 1'126'118},
    Case{"v64-d64-e1", {64, 64, 1, 100'000}, 295'097, 5'565'965},
    Case{"v1-d1-e17", {1, 1, 17, 1'000}, 732'934, 149},
    Case{"57344-lpis", {16, 56, 1024, 50}},
    Case{"remapping", {16, 16, 16, 10'000, true}},
};
constexpr std::span<const Case> kPublishedCases = std::span(kCases).first(5);

template <typename Design>
void RegisterTraffic(const Case& test, const char* design, bool quick) {
  Register(test.Of(design),
           [&test](benchmark::State& state) {
             for ([[maybe_unused]] auto iteration : state) Traffic<Design>(test.shape).Run(state);
           })
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(quick ? 3 : 11);
}

// Compares two designs in every case, by one of the counters.
Table Compare(const Results& results, Table table, const std::string& prefix, const char* counter,
              const char* design, std::optional<double> target) {
  for (const Case& test : kCases) {
    table.rows.push_back({.name = prefix + test.name,
                          .ours = results.Get(test.Of(design), counter),
                          .baseline = results.Get(test.Of(table.baseline.c_str()), counter),
                          .unit = "M/s",
                          .better = Better::kHigher,
                          .target = target});
  }
  return table;
}

}  // namespace

void RegisterExperiment(bool quick, Cases cases) {
  for (const Case& test : cases == Cases::kAll ? std::span<const Case>(kCases) : kPublishedCases) {
    RegisterTraffic<Baseline<LockedListCache>>(test, "before", quick);
    RegisterTraffic<Baseline<BoundedRcuCache>>(test, "posted", quick);
    RegisterTraffic<Ours>(test, "ours", quick);
  }
}

std::vector<Table> TabulateAllCases(const Results& results) {
  const auto against = [](const char* baseline, const char* title, const char* meaning) {
    return Table{.title = title, .meaning = meaning, .baseline = baseline};
  };
  constexpr auto kShapes = "v vCPU threads, d device threads, e events for each device.";
  constexpr auto kTaken = "In the same runs. The other MSIs merged with one that was pending.";

  Table signalled =
      Compare(results, against("before", "MSIs signalled", kShapes), "", "signalled", "ours", 1.6);
  signalled.rows.push_back({"remapping/remaps", results.Get("remapping/ours", "remaps"),
                            results.Get("remapping/before", "remaps"), "1/s", Better::kHigher});

  Table posted = Compare(results, against("before", "The posted series", "It is \"ours\" here."),
                         "posted/", "signalled", "posted", {});
  Table misses =
      against("before", "Misses", "The share of look-ups. The posted series is \"ours\".");
  for (size_t i = 0; i < kPublishedCases.size(); ++i) {
    const Case& test = kCases[i];
    posted.rows[i].published = fmt::format("{:.3g}", test.published_gain());
    misses.rows.push_back({fmt::format("misses/{}", test.name),
                           100 * results.Get(test.Of("posted"), "missed"),
                           100 * results.Get(test.Of("before"), "missed"), "%"});
  }
  return {signalled,
          Compare(results, against("before", "LPIs taken", kTaken), "taken/", "taken", "ours", {}),
          posted,
          misses,
          Compare(results, against("posted", "Ours against the posted series", "MSIs signalled."),
                  "vs-posted/", "signalled", "ours", 1),
          Compare(results, against("posted", "Ours against the posted series", "LPIs taken."),
                  "taken-vs-posted/", "taken", "ours", 1)};
}

Table GainsBesidePublished(const Results& results) {
  Table table = GainsTable("LPI injection",
                           "MSIs signalled, against the locked list. The published "
                           "gains are all the posted series'.");
  Chart chart = GainsChart("LPI injection: gain over the locked list");
  chart.series.push_back({.name = "published", .values = {}, .colour = 5, .dashed = true});
  for (const Case& test : kPublishedCases) {
    AddLabel(chart, test.name);
    chart.series[0].values.push_back(test.published_gain());
  }
  for (const char* design : {"posted", "ours"}) {
    Series series = {.name = design, .values = {}, .colour = chart.series.size() - 1};
    for (const Case& test : kPublishedCases) {
      const double gain =
          results.Get(test.Of(design), "signalled") / results.Get(test.Of("before"), "signalled");
      table.rows.push_back(
          GainRow(fmt::format("lpi/{}/{}", design, test.name), gain, test.published_gain()));
      series.values.push_back(gain);
    }
    chart.series.push_back(series);
  }
  WriteChart("lpi", chart);
  return table;
}

}  // namespace kvmcore::bench::lpi
