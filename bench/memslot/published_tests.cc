#include <cmath>

#include <fmt/core.h>

#include "baselines/array_slots.h"
#include "harness/gains.h"
#include "memslot/parts.h"
#include "memslot/scene.h"

namespace kvmcore::bench::memslot {
namespace {

constexpr std::array<size_t, 6> kSlotCounts = {10, 30, 50, 100, 509, 32764};
constexpr size_t kFirstLargeCount = 4;

enum class Step : uint8_t { kMap, kUnmap, kUnmap2M, kMove, kSetup };

struct Test {
  const char* name;
  Step step;
  uint64_t tested_size;
  Company company;
  std::array<double, kSlotCounts.size()> published_gain;

  // A slot needs a page, which keeps the smallest area to 8,194.
  size_t SlotsAt(size_t column) const {
    return std::min<size_t>(kSlotCounts[column], tested_size / kFrameSize + 2);
  }
  std::string NameAt(size_t column) const { return fmt::format("{}/{}", name, SlotsAt(column)); }
};

// The gains are before / after from Maciej Szmigiero's cover letter.
using enum Company;
constexpr std::array kTests = {
    Test{"map", Step::kMap, 32_MiB, kItsOwnRam, {1.03, 1.01, 1.01, 1.02, 1.04, 3.70}},
    Test{"unmap", Step::kUnmap, 128_MiB, kItsOwnRam, {1.01, 1.05, 1.09, 1.20, 2.30, 110.5}},
    Test{"unmap-2m", Step::kUnmap2M, 128_MiB, kItsOwnRam, {0.99, 1.00, 1.01, 1.05, 1.78, 111.5}},
    Test{"move-active", Step::kMove, 512_MiB, kTheMovingSlot, {1.16, 1.16, 1.17, 1.20, 1.28, 18.1}},
    Test{"move-inactive",
         Step::kMove,
         512_MiB,
         kBelowTheMovingSlot,
         {1.19, 1.15, 1.20, 1.20, 1.28, 16.8}},
    Test{"setup", Step::kSetup, 512_MiB, kItsOwnRam, {1.21, 1.28, 1.42, 1.49, 1.68, 27.3}},
};

// Reports the mean of what `test` returns, while Google Benchmark paces itself by the clock.
void Measure(benchmark::State& state, const std::function<double()>& test) {
  double seconds = 0;
  for ([[maybe_unused]] auto iteration : state) seconds += test();
  state.counters["ns"] = benchmark::Counter(seconds * 1e9, benchmark::Counter::kAvgIterations);
}

template <typename Rig>
double TakeStep(Scene<Rig>& scene, Step step) {
  if (step == Step::kMap) return scene.Map();
  if (step == Step::kMove) return scene.Move();
  return scene.Unmap(step == Step::kUnmap ? kFrameSize : 2_MiB);
}

// Setting up takes seconds at worst, so the tests that have the same area share a scene.
template <typename Rig>
using Scenes = std::map<uint64_t, std::unique_ptr<Scene<Rig>>>;

template <typename Rig>
void RunTest(benchmark::State& state, const Test& test, size_t slots, Scenes<Rig>& scenes) {
  const OnCore first(0);
  std::unique_ptr<Scene<Rig>>& scene = scenes[test.tested_size];
  const auto set_up = [&] {
    scene = std::make_unique<Scene<Rig>>(test.tested_size, slots);
    return scene->Setup();
  };
  if (test.step == Step::kSetup) return Measure(state, set_up);
  if (!scene) set_up();
  scene->Begin(test.company);
  Measure(state, [&] { return TakeStep(*scene, test.step); });
  scene->End();
}

template <typename Rig>
void RegisterSide(const std::string& prefix, const char* side, bool quick) {
  for (size_t column = 0; column < kSlotCounts.size(); ++column) {
    const auto scenes = std::make_shared<Scenes<Rig>>();
    for (const Test& test : kTests) {
      auto* registered = Register(prefix + test.NameAt(column) + "/" + side,
                                  [&test, column, scenes](benchmark::State& state) {
                                    RunTest<Rig>(state, test, test.SlotsAt(column), *scenes);
                                  });
      registered->UseRealTime();
      if (test.step == Step::kSetup) registered->Repetitions(quick ? 1 : 3);
    }
  }
}

Row CostsOf(const Results& results, const std::string& name) {
  return {.name = name,
          .ours = results.Get(name + "/ours", "ns"),
          .baseline = results.Get(name + "/before", "ns"),
          .unit = "ns"};
}

}  // namespace

void RegisterBookkeeping(bool quick) {
  RegisterSide<BookkeepingRig<ArraySlots>>("", "before", quick);
  RegisterSide<BookkeepingRig<GuestMemory>>("", "ours", quick);
}

void RegisterEndToEnd(bool quick) {
  RegisterSide<KvmRig<ArraySlots>>("kvm/", "before", quick);
  RegisterSide<KvmRig<GuestMemory>>("kvm/", "ours", quick);
}

std::vector<Table> TabulatePublishedTests(const Results& results) {
  Table alone = {
      "Bookkeeping alone",
      "The slot structure's own cost, with one live reader and no KVM: per page mapped, per\n"
      "drop, per move and per slot created. The baseline is the sorted array (\"before\")."};
  Table on_kvm = {
      "End to end",
      "The same with a real vCPU on the host's KVM. Both sides make the same system calls,\n"
      "so the kernel's share is equal, and only the bookkeeping differs."};
  for (const Test& test : kTests) {
    for (size_t column = 0; column < kSlotCounts.size(); ++column) {
      const double published = test.published_gain[column];
      Row& bookkeeping = alone.rows.emplace_back(CostsOf(results, test.NameAt(column)));
      Row& end_to_end = on_kvm.rows.emplace_back(CostsOf(results, "kvm/" + test.NameAt(column)));
      bookkeeping.target = column >= kFirstLargeCount ? published : 1;
      bookkeeping.published = end_to_end.published = fmt::format("{}", published);
    }
  }

  Table growth = {"Growth",
                  "Our cost of a change at 32,764 slots; the baseline is our own at 509."};
  for (const std::string test : {"setup", "move-active", "move-inactive"}) {
    growth.rows.push_back({.name = test + "/32764-vs-509",
                           .ours = CostsOf(results, test + "/32764").ours,
                           .baseline = CostsOf(results, test + "/509").ours,
                           .unit = "ns",
                           .target = 1.0 / 3});
  }
  return {alone, on_kvm, growth};
}

Table GainsBesidePublished(const Results& results) {
  Table table = GainsTable("Scalable memslots", "The bookkeeping alone, against the sorted array.");
  Chart chart = GainsChart("Memslots: gain over the sorted array, against slots");
  for (const size_t count : kSlotCounts) {
    chart.labels.push_back(std::to_string(count));
    chart.positions.push_back(std::log(count));
  }
  for (size_t colour = 0; colour < kTests.size(); ++colour) {
    const Test& test = kTests[colour];
    Series ours = {.name = test.name, .values = {}, .colour = colour};
    for (size_t column = 0; column < kSlotCounts.size(); ++column) {
      const double gain = CostsOf(results, test.NameAt(column)).ratio();
      ours.values.push_back(gain);
      table.rows.push_back(
          GainRow("memslot/" + test.NameAt(column), gain, test.published_gain[column]));
    }
    chart.series.push_back(ours);
    chart.series.push_back({.name = "published",
                            .values = {test.published_gain.begin(), test.published_gain.end()},
                            .colour = colour,
                            .dashed = true});
  }
  WriteChart("memslot", chart);
  return table;
}

}  // namespace kvmcore::bench::memslot
