#include "split/experiment.h"

#include <fmt/core.h>

#include "harness/gains.h"
#include "mmu/stage2/trial.h"
#include "support/must.h"

namespace kvmcore::bench::split {
namespace {

using stage2::SplitWalk;

struct Case {
  const char* name;
  Backing backing;
  bool as_log_is_cleared;
  double published_saving;  // Percent.

  double published_gain() const { return 100 / (100 - published_saving); }
};

constexpr std::array kCases = {
    Case{"enable/4k", Backing::kPages, false, 35.47},
    Case{"enable/thp", Backing::kLevel2Blocks, false, 11.94},
    Case{"enable/1g", Backing::kLevel1Blocks, false, 14.46},
    Case{"clear/4k", Backing::kPages, true, 26.36},
    Case{"clear/thp", Backing::kLevel2Blocks, true, 12.05},
    Case{"clear/1g", Backing::kLevel1Blocks, true, 13.87},
};

std::string Name(const Case& test, SplitWalk walk) {
  constexpr std::array kWalks = {"every-level", "skip-levels", "skip-children"};
  return fmt::format("{}/{}", test.name, kWalks[static_cast<size_t>(walk)]);
}

}  // namespace

void RegisterExperiment(bool quick) {
  for (const Case& test : kCases) {
    const SplitScenario scenario = {.backing = test.backing,
                                    .as_log_is_cleared = test.as_log_is_cleared};
    for (const SplitWalk walk :
         {SplitWalk::kEveryLevel, SplitWalk::kSkipLevels, SplitWalk::kSkipChildren}) {
      Register(Name(test, walk),
               [=](benchmark::State& state) {
                 for ([[maybe_unused]] auto iteration : state) {
                   state.SetIterationTime(Must(RunTrial(scenario, walk)).cost.seconds);
                 }
               })
          ->UseManualTime()
          ->Iterations(1)
          ->Repetitions(quick ? 3 : 15);
    }
  }
}

std::vector<Table> TabulateWalks(const Results& results) {
  Table levels = {
      "Skipping levels (modelled)",
      "Write-protecting and splitting one 64 GiB slot's tables, with a 4 KiB granule. The "
      "baseline\n"
      "is the same walker on every level, and each target is the published saving as a ratio."};
  Table children = {"Skipping a split block's children instead (modelled)",
                    "The rejected variant, against the same baseline."};
  for (const Case& test : kCases) {
    const auto time = [&](SplitWalk walk) { return results.Get(Name(test, walk)) * 1e3; };
    levels.rows.push_back({test.name, time(SplitWalk::kSkipLevels), time(SplitWalk::kEveryLevel),
                           "ms", Better::kLower, test.published_gain(),
                           fmt::format("-{}%", test.published_saving)});
    children.rows.push_back({fmt::format("skip-children/{}", test.name),
                             time(SplitWalk::kSkipChildren), time(SplitWalk::kEveryLevel), "ms"});
  }
  return {levels, children};
}

Table GainsBesidePublished(const Results& results) {
  Table table = GainsTable("Eager page splitting (modelled)",
                           "Table work alone, where the published gains are of a whole ioctl.");
  for (const Case& test : kCases) {
    const double gain = results.Get(Name(test, SplitWalk::kEveryLevel)) /
                        results.Get(Name(test, SplitWalk::kSkipLevels));
    table.rows.push_back(GainRow(fmt::format("split/{}", test.name), gain, test.published_gain()));
  }
  WriteGainsChart("split", table);
  return table;
}

}  // namespace kvmcore::bench::split
