// Gleb Natapov's experiment: how much other tasks get done while some wait for evicted pages.
#include "harness/suite.h"

#include <fmt/core.h>

#include "harness/stopwatch.h"
#include "support/scheduler.h"

namespace kvmcore::bench {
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

void AddRows(const Results& results, uint32_t vcpus, Table& table) {
  for (const std::string tasks : {"workers", "faulters"}) {
    for (const Delay& delay : kDelays) {
      Row row = {fmt::format("{}{}/{}", vcpus == 1 ? "" : "4-vcpus/", tasks, delay.name),
                 results.Get(Name(vcpus, delay, true), tasks),
                 results.Get(Name(vcpus, delay, false), tasks), tasks == "workers" ? "M/s" : "1/s",
                 Better::kHigher};
      if (row.name == "workers/5ms") row.target = 1.9;
      if (row.name == "4-vcpus/workers/swap") row.published = "2.0";
      table.rows.push_back(row);
    }
  }
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  for (const uint32_t vcpus : {1, 4}) {
    for (const bool async : {false, true}) {
      const auto experiment = std::make_shared<std::optional<Experiment>>();
      for (const Delay& delay : kDelays) {
        Register(Name(vcpus, delay, async),
                 [=](benchmark::State& state) {
                   if (!*experiment) experiment->emplace(vcpus, async);
                   (*experiment)->Measure(state, delay.added, milliseconds(quick ? 500 : 800));
                 })
            ->Iterations(1)
            ->Unit(benchmark::kMillisecond);
      }
    }
  }
}

std::vector<Table> Tabulate(const Results& results) {
  constexpr auto kMeaning =
      "2 GiB held to 512 MiB, on the real swap file and with delays added to its reads. workers "
      "is\n"
      "the counting tasks' rate, faulters the pages written. The baseline has asynchronous faults "
      "off.";
  Table small = {"One vCPU, one task of each kind", kMeaning};
  Table published = {"The published shape: four vCPUs, four tasks of each kind", kMeaning};
  AddRows(results, 1, small);
  AddRows(results, 4, published);
  return {small, published};
}

}  // namespace kvmcore::bench
