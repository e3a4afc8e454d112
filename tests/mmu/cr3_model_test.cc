#include <numeric>
#include <random>

#include "mmu/switch_model.h"
#include "support/cap.h"
#include "support/files.h"
#include "support/testing.h"
#include "support/traces.h"

namespace kvmcore {
namespace {

using enum ShadowMode;

Switches Cycle(const std::vector<uint32_t>& tasks, int rounds) {
  Switches switches;
  for (int round = 0; round < rounds; ++round) {
    for (const uint32_t task : tasks) switches.push_back({.next = task});
  }
  return switches;
}

TEST(Cr3Model, DefaultCostsGiveThePublishedTwoTaskSwitch) {
  const auto microseconds = [](ShadowMode mode) {
    return 1.11 + Simulate(Cycle({1, 2}, 5000), {.mode = mode}).ModelledSeconds() * 1e6 / 10'000;
  };
  EXPECT_NEAR(microseconds(kNoPageCache), 53.01, 0.03);
  EXPECT_NEAR(microseconds(kPageCache), 6.36, 0.03);
  EXPECT_NEAR(microseconds(kCr3Cache), 1.60, 0.03);
}

TEST(Cr3Model, HitsFollowEntriesAndReplacement) {
  EXPECT_GT(Simulate(Cycle({1, 2, 3, 4}, 200)).hit_rate(), 0.98);
  EXPECT_EQ(Simulate(Cycle({1, 2, 3, 4, 5}, 200)).hits, 0);
  std::vector<uint32_t> many(300);  // More than one shared page holds.
  std::iota(many.begin(), many.end(), 1);
  EXPECT_EQ(Simulate(Cycle(many, 4), {.entries = 300, .shadow_pages = 4096}).hits, 600);

  // Round robin turns the hub out after each four spokes.
  const Switches hub = Cycle({1, 2, 1, 3, 1, 4, 1, 5, 1, 6, 1, 7}, 200);
  EXPECT_NEAR(Simulate(hub).hit_rate(), 0.375, 0.01);
  EXPECT_NEAR(Simulate(hub, {.replacement = Replacement::kLeastRecentlyUsed}).hit_rate(), 0.5,
              0.01);
  const Cr3Counts today = Simulate(hub, {.mode = kPreviousRoots});
  EXPECT_NEAR(today.hit_rate(), 0.5, 0.01);
  EXPECT_EQ(today.cr3_exits, hub.size());
}

TEST(Cr3Model, ExitsFlushOnlyATlbThatDoesNotSurviveThem) {
  const Cr3Counts lost = Simulate(Cycle({1, 2}, 100), {.mode = kPageCache});
  EXPECT_EQ(lost.tlb_flushes, lost.exits());
  EXPECT_LT(
      Simulate(Cycle({1, 2}, 100), {.mode = kPageCache, .tlb_survives_exits = true}).tlb_flushes,
      5);
}

TEST(Cr3Model, EachCpuHasItsOwnCache) {
  const auto model = Must(Cr3Model::Create({}));
  for (uint32_t i = 0; i < 300; ++i) {
    ASSERT_OK(model->Switch({0, 1 + i % 3}));
    ASSERT_OK(model->Switch({7, 1 + i % 6}));
    ASSERT_OK(model->Switch({7, 0}));
  }
  EXPECT_GT(model->CountsByCpu().at(0).hits, 290);
  EXPECT_EQ(model->CountsByCpu().at(7).hits, 0);
  EXPECT_EQ(model->CountsByCpu().at(7).cr3_loads, 300);
}

TEST(Cr3Model, BuiltInHackbenchIsTheRecordedOne) {
  for (const auto& [tasks, workload] :
       {std::pair(40, Workload::kHackbench40), std::pair(200, Workload::kHackbench200)}) {
    const Cr3Counts recorded = Simulate(RecordedHackbench(tasks), {.entries = 16});
    const Cr3Counts built_in = Simulate(BuiltIn(workload), {.entries = 16});
    EXPECT_EQ(built_in.switches, recorded.switches);
    EXPECT_EQ(built_in.hits, recorded.hits);
    EXPECT_NEAR(built_in.ModelledSeconds() / recorded.ModelledSeconds(), 1, 0.02);
    EXPECT_EQ(recorded.guest_faults, 0);
  }
}

TEST(Cr3Model, RefusesWhatIsPastItsLimits) {
  const Cap cap(4_GiB);  // The model reserves its most tasks' tables.
  EXPECT_THAT(Cr3Model::Create({.entries = 0}), FailsWith("1 to 1024 entries"));
  for (const Cr3Scenario& past : {Cr3Scenario{.entries = 1025},
                                  {.shadow_pages = 65537},
                                  {.pages_touched = 513},
                                  {.regions = 4}})
    EXPECT_THAT(Cr3Model::Create(past), FailsAs(Code::kInvalidArgument));
  const auto model = Must(Cr3Model::Create({.shadow_pages = 10}));
  EXPECT_THAT(model->Switch({.cpu = 4096}), FailsWith("CPU 4096"));
  EXPECT_OK(model->Switch({0, 1}));
  EXPECT_THAT(model->Switch({1, 1}), FailsAs(Code::kInvalidArgument, "11 shadow pages"));
}

TEST(Cr3Model, LongTakesItsMostTasksAndNoMore) {
  const Cap cap(4_GiB);
  const auto model = Must(Cr3Model::Create({}));
  for (uint32_t task = 1; task <= Cr3Model::kMaxLiveTasks; ++task) Must(model->Switch({0, task}));
  EXPECT_EQ(model->Total().guest_faults, 0);
  EXPECT_THAT(model->Switch({0, 50'000}), FailsWith("more than 32768 tasks"));
}

TEST(Footprint, Cr3ModelDoesNotGrowAsTasksComeAndGo) {
  const auto model = Must(Cr3Model::Create({.shadow_pages = 256}));
  uint64_t warm = 0;
  for (uint32_t task = 20; task < 30'000; ++task) {
    Must(model->Switch({task % 2, task, task - 19}));
    if (task == 3000) warm = ProcessBytes(getpid(), "VmRSS");
  }
  EXPECT_LT(ProcessBytes(getpid(), "VmRSS"), warm + 256_KiB);
}

Outcome SimCr3(std::vector<std::string> flags) {
  flags.insert(flags.begin(), {VmmPath(), "sim", "cr3"});
  return Execute(flags);
}

TEST(SimCr3, ComparesTheModes) {
  EXPECT_THAT(SimCr3({"--trace", TracePath("perf.txt"), "--per-cpu"}).out,
              AllOf(HasSubstr("Modelled: 105 switches"), HasSubstr("\nprevious-roots"),
                    testing::ContainsRegex("cr3-cache +4 +2048 +0 ")));
}

TEST(SimCr3, WritesASweep) {
  const ScratchDirectory files;
  const Outcome outcome =
      SimCr3({"--workload", "hackbench-40", "--entries", "4,64", "--shadow-pages", "256,2048",
              "--json", "--csv", files.path() / "csv", "--chart", files.path() / "svg"});
  const uint64_t hits = Simulate(BuiltIn(Workload::kHackbench40), {.entries = 64}).hits;
  EXPECT_THAT(outcome.out, HasSubstr(fmt::format("\"hits\": {},", hits)));
  EXPECT_THAT(
      ReadFile(files.path() / "csv"),
      testing::MatchesRegex(fmt::format(
          "mode,entries,([^\n]*\n){{4}}cr3-cache,64,2048,all,837,[0-9]+,{},[^\n]*\n", hits)));
  EXPECT_THAT(ReadFile(files.path() / "svg"), AllOf(HasSubstr(">64/256<"), Not(HasSubstr("nan"))));
}

TEST(SimCr3, LeavesOutOnlyThePointsThatHaveTooFewPages) {
  const ScratchDirectory files;
  std::string trace;
  for (int cpu = 0; cpu < 32; ++cpu) {
    trace += fmt::format("a-1 [{}] 1.0: sched_switch: a:1 [120] S ==> b:2 [120]\n", cpu);
  }
  const Outcome outcome = SimCr3({"--trace", files.Write("trace", trace), "--entries", "4,64"});
  EXPECT_THAT(outcome.out, testing::ContainsRegex("cr3-cache +4 [^\n]*\n$"));
  EXPECT_THAT(outcome.err, HasSubstr("32 CPUs with 64 roots each need 2051"));
  EXPECT_EQ(outcome.status, 1);
}

TEST(SimCr3, SaysWhatIsWrong) {
  const ScratchDirectory files;
  const std::string trace = files.Write("trace", "# ok\nbad\n");
  EXPECT_THAT(SimCr3({"--trace", trace}).err, HasSubstr("trace\": line 2: 'bad'"));
  EXPECT_THAT(SimCr3({"--trace", files.path()}).err, HasSubstr("cannot be read"));
  EXPECT_EQ(SimCr3({"--trace", trace, "--csv", trace}).status, 2);
  EXPECT_EQ(SimCr3({"--csv", files.path() / "./o", "--chart", files.path() / "o"}).status, 2);
  EXPECT_EQ(SimCr3({"--entries", "16", "--shadow-pages", "8"}).status, 2);
  EXPECT_EQ(SimCr3({"--entries", "1,2,3,4,5,6", "--shadow-pages", "8,9,10,11,12,13"}).status, 2);
  EXPECT_THAT(SimCr3({"--workload", "hackbench-40", "--csv", "/dev/full"}).err,
              HasSubstr("No space left"));
}

TEST(Cr3Model, RememberedSwitchesCountAsRealOnesDo) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    const Cr3Scenario scenario = {.mode = ShadowMode::kNoPageCache,
                                  .shadow_pages = seed % 4 == 0 ? 12U : 64U,
                                  .tlb_survives_exits = seed % 2 == 1};
    const auto remembering = Must(shadow::SwitchModel::Create(scenario));
    const auto plodding = Must(shadow::SwitchModel::Create(scenario, /*remembers=*/false));
    std::minstd_rand random(seed + 1);
    for (int step = 0; step < 2000; ++step) {
      const auto some_task = [&] { return static_cast<uint32_t>(random() % 6); };
      TaskSwitch event = {.cpu = step > 1800 ? some_task() % 2 : 0, .next = some_task()};
      if (random() % 50 == 0) event.ended = some_task();
      Must(remembering->Switch(event));
      Must(plodding->Switch(event));
      ASSERT_EQ(remembering->CountsByCpu(), plodding->CountsByCpu()) << step;
    }
    const bool has_room = scenario.shadow_pages == 64;
    if (has_room) {
      EXPECT_LT(remembering->shadow_pages_created(), plodding->shadow_pages_created());
    }
  }
}

}  // namespace
}  // namespace kvmcore
