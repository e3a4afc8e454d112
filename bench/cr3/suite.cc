// The cr3-cache model's predictions, and the simulator's own speed.
#include "harness/suite.h"

#include <fmt/core.h>

#include "cr3/experiment.h"
#include "support/must.h"

namespace kvmcore::bench {
namespace {

std::string NameOf(const cr3::Design& design, uint32_t cpus) {
  return fmt::format("speed/{}{}", design.name, cpus == 1 ? "" : "/2-cpus");
}

// The CPUs take turns, and each has two tasks of its own.
void SwitchInTurn(benchmark::State& state, ShadowMode mode, uint32_t cpus) {
  const auto model = Must(Cr3Model::Create({.mode = mode}));
  uint32_t task = 0;
  for ([[maybe_unused]] auto iteration : state) {
    Must(model->Switch({.cpu = task & (cpus - 1), .next = 1 + task}));
    if (++task == 2 * cpus) task = 0;
  }
}

}  // namespace

void RegisterBenchmarks(bool /*quick*/) {
  for (const cr3::Design& design : cr3::kDesigns) {
    for (const uint32_t cpus : {1, 2}) {
      Register(NameOf(design, cpus),
               [=](benchmark::State& state) { SwitchInTurn(state, design.mode, cpus); });
    }
  }
}

std::vector<Table> Tabulate(const Results& results) {
  Table speed = {"The simulator's own speed", "Each CPU switches between two tasks.", {}, "wanted"};
  for (const cr3::Design& design : cr3::kDesigns) {
    for (const uint32_t cpus : {1, 2}) {
      const std::string name = NameOf(design, cpus);
      speed.rows.push_back({.name = name,
                            .ours = 1e-6 / results.Get(name),
                            .baseline = 5,
                            .unit = "M/s",
                            .better = Better::kHigher,
                            .target = 1});
    }
  }
  std::vector<Table> tables = cr3::TabulatePredictions();
  tables.push_back(speed);
  return tables;
}

}  // namespace kvmcore::bench
