// LPI injection under load, and translation by itself.
#include "harness/suite.h"

#include "harness/rate.h"
#include "lpi/designs.h"
#include "lpi/experiment.h"

namespace kvmcore::bench {
namespace {

// With no vCPU to take them, every MSI merges, and what is left is translation.
template <typename Design>
void RegisterAlone(const std::string& name, uint32_t threads, uint32_t events, bool shared = true) {
  const auto measure = [=](benchmark::State& state) {
    const Shape shape = {.vcpus = threads, .devices = threads, .events = events, .iterations = 0};
    std::array gics = {Gic(threads), Gic(threads)};
    std::array designs = {Design(gics[0], shape), Design(gics[1], shape)};
    const auto signal_some = [&](size_t device) {
      constexpr uint32_t kCount = 4096;
      Design& design = designs[shared ? 0 : device];
      for (uint32_t i = 0, event = 0; i < kCount; ++i) {
        design.Signal({kDoorbell, event, static_cast<uint32_t>(device)});
        if (++event == events) event = 0;
      }
      return kCount;
    };
    for ([[maybe_unused]] auto iteration : state) {
      state.counters["signalled"] = 1e-6 * TotalRate(threads, signal_some);
    }
  };
  Register(name, measure)->Iterations(1)->Repetitions(31);
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  lpi::RegisterExperiment(quick, lpi::Cases::kAll);
  RegisterAlone<Ours>("alone/e16", 1, 16);
  RegisterAlone<Ours>("alone/e17", 1, 17);
  RegisterAlone<Ours>("alone/e33", 1, 33);
  RegisterAlone<Ours>("alone/2-threads", 2, 16);
  RegisterAlone<Ours>("alone/2-machines", 2, 16, /*shared=*/false);
  RegisterAlone<Ours>("alone/e1", 1, 1);
  RegisterAlone<Baseline<LockedListCache>>("alone/before/e1", 1, 1);
}

std::vector<Table> Tabulate(const Results& results) {
  const auto rates = [&](const std::string& name, const std::string& ours,
                         const std::string& baseline, std::optional<double> target = {}) {
    return Row{.name = name,
               .ours = results.Get(ours, "signalled"),
               .baseline = results.Get(baseline, "signalled"),
               .unit = "M/s",
               .better = Better::kHigher,
               .target = target};
  };
  std::vector<Table> tables = lpi::TabulateAllCases(results);
  tables.push_back({"Translation alone",
                    "No vCPU takes the LPIs. Two threads are against one, and against two that "
                    "share nothing;\nalone/e1 is against the locked list.",
                    {rates("e17-vs-e16", "alone/e17", "alone/e16", 0.9),
                     rates("e33-vs-e16", "alone/e33", "alone/e16"),
                     rates("2-threads", "alone/2-threads", "alone/e16", 1.8),
                     rates("2-threads-vs-unshared", "alone/2-threads", "alone/2-machines"),
                     rates("alone/e1", "alone/e1", "alone/before/e1")}});
  return tables;
}

}  // namespace kvmcore::bench
