// What `vmm` tells its operator about a running guest.
#include <sstream>

#include "kvmcore/machine/machine.h"
#include "support/api.h"
#include "support/snapshots.h"
#include "support/toucher.h"

namespace kvmcore {
namespace {

using testing::ContainsRegex;

// Saves a guest that keeps writing to 48 MiB.
std::string SaveBusyGuest(const SnapshotShelf& shelf) {
  const auto machine = Must(Machine::Create({.kernel = GuestPath("toucher"), .memory = 64_MiB}));
  Must(machine->Start());
  Toucher(machine->memory()).Touch({GuestAddress(16_MiB), 48_MiB}, 48_MiB);
  Must(machine->Save(shelf["busy"], {}));
  return shelf["busy"].state.parent_path();
}

TEST(Reports, StatsLeadWithWhereTheMemoryIsAndWhatItCosts) {
  const SnapshotShelf shelf;
  const ServedVmm vmm({VmmPath(), "restore", SaveBusyGuest(shelf), "--memory-limit", "16M"});
  EXPECT_TRUE(Eventually([&] { return vmm.Get("/kvmcore/stats", "swapped_bytes") > 16_MiB; }));
  EXPECT_THAT(vmm.Ctl({"stats"}).out,
              ContainsRegex("^resident +[0-9.]+ MiB.*\nshared .*\nswapped +[1-4][0-9.]+ MiB.*\n"
                            "faults +[0-9]+/s.*\nstalled +[0-9]+%"));

  Process watch({VmmPath(), "ctl", "--api-sock", vmm.socket, "stats", "--watch"});
  watch.AwaitOutput("%\n");
  vmm.Ctl({"stop"});
  const Outcome watched = watch.Wait();
  EXPECT_EQ(watched.status, 0);
  EXPECT_THAT(watched.out,
              ContainsRegex("resident +shared +swapped +faults +stalled\n.* [1-9][0-9]*/s"));
}

TEST(Reports, EachLineForPrometheusIsATypeOrASample) {
  const ScratchDirectory files;
  const ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("counter"), "--memory-limit", "32M",
                       "--disk", files.Write("disk", "data")});
  const std::string text = vmm.Ctl({"stats", "--prometheus"}).out;
  EXPECT_THAT(text, AllOf(HasSubstr("# TYPE kvmcore_pager_faults_total counter\n"),
                          HasSubstr("gauge\nkvmcore_pager_limit_bytes 33554432\n"),
                          HasSubstr("kvmcore_pager_stalled_seconds_total "),
                          HasSubstr("kvmcore_disk_errors_total{disk=\"")));
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_THAT(line, testing::MatchesRegex("# TYPE [a-z_]+ (counter|gauge|histogram|untyped)|"
                                            "[a-z_]+(\\{[a-z]+=\"[^\"]*\"\\})? [0-9.e+-]+"));
  }
}

TEST(Reports, RunAndRestoreTakeTheFlagsForTheLogAndTheMetrics) {
  const SnapshotShelf shelf;
  using Words = std::vector<std::string>;
  for (Words command : {Words{VmmPath(), "run", "--kernel", GuestPath("counter")},
                        Words{VmmPath(), "restore", SaveBusyGuest(shelf)}}) {
    const ScratchDirectory files;
    command.insert(command.end(), {"--log-path", files.path() / "log", "--show-level",
                                   "--metrics-path", files.path() / "metrics"});
    Process vmm(command);
    ASSERT_TRUE(Eventually([&] { return exists(files.path() / "log"); }));
    EXPECT_TRUE(Eventually(
        [&] { return ReadFile(files.path() / "log").find(":INFO]") != std::string::npos; }));
    kill(vmm.pid(), SIGTERM);
    EXPECT_EQ(vmm.Wait().status, 0);
    EXPECT_THAT(ReadFile(files.path() / "metrics"), HasSubstr("resident_bytes"));
  }
}

TEST(Reports, LongThrashingIsLoggedOnce) {
  const SnapshotShelf shelf;
  const std::string log = shelf.directory.Write("log", "");
  ServedVmm vmm(
      {VmmPath(), "restore", SaveBusyGuest(shelf), "--memory-limit", "16M", "--log-path", log});
  EXPECT_TRUE(Eventually([&] { return ReadFile(log).find("thrashing") != std::string::npos; }));
  std::this_thread::sleep_for(std::chrono::seconds(6));
  vmm.Ctl({"stop"});
  EXPECT_THAT(vmm.process.Wait().err, HasSubstr("thrashing"));
  EXPECT_EQ(ReadFile(log).find("thrashing"), ReadFile(log).rfind("thrashing"));
}

TEST(Reports, OnlyAUserNetworkLoadsItsLibraries) {
  const auto maps = [](const std::string& flag) {
    const ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("counter"), flag});
    return ReadFile(fmt::format("/proc/{}/maps", vmm.process.pid()));
  };
  EXPECT_THAT(maps("--entropy"), AllOf(Not(HasSubstr("libslirp")), Not(HasSubstr("libglib"))));
  EXPECT_THAT(maps("--net=user"), HasSubstr("libslirp"));
}

}  // namespace
}  // namespace kvmcore
