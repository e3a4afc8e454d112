#include "async-pf/experiment.h"

#include <fmt/core.h>

#include "base/thread.h"
#include "harness/gains.h"
#include "harness/stopwatch.h"
#include "support/scheduler.h"

namespace kvmcore::bench::async_pf {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

struct Delay {
  const char* name;
  microseconds added;
};
constexpr std::array kDelays = {Delay{"swap", {}}, Delay{"0.2ms", microseconds(200)},
                                Delay{"1ms", milliseconds(1)}, Delay{"5ms", milliseconds(5)}};

// A paused guest whose array holds data in every page, so that half of it is in swap.
class Experiment {
 public:
  Experiment(uint32_t vcpus, bool async) : vcpus_(vcpus) {
    MachineConfig config = SchedulerGuest(vcpus, async);
    config.swap = swap_;
    machine_ = Must(Machine::Create(config));
    for (uint64_t offset = 0; offset < 1_GiB; offset += kFrameSize) {
      Poke(machine_->memory(), GuestAddress(SCHEDULER_ARRAY) + offset, 1);
    }
    machine_->Pause();
    Must(machine_->Start());
  }

  void Measure(benchmark::State& state, microseconds delay, milliseconds duration) {
    swap_->delay = delay;
    machine_->Resume();
    std::this_thread::sleep_for(duration / 8);
    const double counted = Total(SCHEDULER_COUNTED);
    const double touched = Total(SCHEDULER_TOUCHED);
    const Stopwatch stopwatch;
    for ([[maybe_unused]] auto iteration : state) std::this_thread::sleep_for(duration);
    state.counters["workers"] = (Total(SCHEDULER_COUNTED) - counted) / stopwatch.Seconds() / 1e6;
    state.counters["faulters"] = (Total(SCHEDULER_TOUCHED) - touched) / stopwatch.Seconds();
    machine_->Pause();
    if (machine_->state() != MachineState::kPaused) throw std::runtime_error("the guest stopped");
  }

 private:
  double Total(uint64_t field) const {
    uint64_t total = 0;
    for (uint32_t vcpu = 0; vcpu < vcpus_; ++vcpu) total += SchedulerCount(*machine_, vcpu, field);
    return static_cast<double>(total);
  }

  const uint32_t vcpus_;
  const std::shared_ptr<DelayedSwap> swap_ = std::make_shared<DelayedSwap>();
  std::unique_ptr<Machine> machine_;
};

std::string Name(uint32_t vcpus, const Delay& delay, bool async) {
  return fmt::format("{}-vcpus/{}/{}", vcpus, delay.name, async ? "on" : "off");
}

}  // namespace

uint32_t VcpusForThisHost() {
  constexpr size_t kPublishedVcpus = 4;
  return std::min(UsableCpus(), kPublishedVcpus);
}

void RegisterExperiment(bool quick, uint32_t vcpus) {
  for (const bool async : {false, true}) {
    const auto experiment = std::make_shared<std::optional<Experiment>>();
    for (const Delay& delay : kDelays) {
      const auto measure = [=](benchmark::State& state) {
        if (!*experiment) experiment->emplace(vcpus, async);
        (*experiment)->Measure(state, delay.added, milliseconds(quick ? 500 : 800));
      };
      Register(Name(vcpus, delay, async), measure)->Iterations(1)->Unit(benchmark::kMillisecond);
    }
  }
}

void AddRows(const Results& results, uint32_t vcpus, const std::string& prefix, Table& table) {
  for (const std::string tasks : {"workers", "faulters"}) {
    for (const Delay& delay : kDelays) {
      table.rows.push_back({.name = fmt::format("{}{}/{}", prefix, tasks, delay.name),
                            .ours = results.Get(Name(vcpus, delay, true), tasks),
                            .baseline = results.Get(Name(vcpus, delay, false), tasks),
                            .unit = tasks == "workers" ? "M/s" : "1/s",
                            .better = Better::kHigher});
    }
  }
}

Table GainsBesidePublished(const Results& results) {
  constexpr double kPublishedGain = 258'846'142'585.0 / 129'752'639'953.0;
  const uint32_t vcpus = VcpusForThisHost();
  Table table = GainsTable(
      "Asynchronous page faults",
      fmt::format("The workers of {} vCPUs. How long the published swap took is not known.",
                  vcpus));
  for (const Delay& delay : kDelays) {
    const double gain = results.Get(Name(vcpus, delay, true), "workers") /
                        results.Get(Name(vcpus, delay, false), "workers");
    table.rows.push_back(
        GainRow(fmt::format("async-pf/workers/{}", delay.name), gain, kPublishedGain));
  }
  WriteGainsChart("async-pf", table);
  return table;
}

}  // namespace kvmcore::bench::async_pf
