// The page cache through `vmm`'s own commands.
#include <csignal>
#include <list>
#include <random>

#include "support/api.h"
#include "support/cache.h"
#include "support/pipe.h"

namespace kvmcore {
namespace {

struct VmmCache : testing::Test {
  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }

  // Saves the `checker` guest as "f", and then as the diffs "s" and "d".
  void SaveChain(const std::vector<std::string>& flags) const {
    std::vector<std::string> command = {VmmPath(),  "run", "--kernel", GuestPath("checker"),
                                        "--memory", "68M"};
    command.insert(command.end(), flags.begin(), flags.end());
    const Pipe input;
    ServedVmm vmm(command, input.reader.get());
    for (const auto& [order, answer] :
         {std::pair("f", "F"), std::pair("s", "S"), std::pair("d", "D")}) {
      input.Write(order);
      vmm.process.AwaitOutput(answer);
      std::vector<std::string> save = {"snapshot", Path(order)};
      if (order != std::string_view("f")) save.emplace_back("--diff");
      ASSERT_EQ(vmm.Ctl(save).status, 0);
    }
  }

  void StartChecking(std::list<Process>& clones, const std::vector<std::string>& flags) {
    std::vector<std::string> command = {VmmPath(), "restore", Path("d")};
    command.insert(command.end(), flags.begin(), flags.end());
    const Pipe input;
    input.Write(std::string{'c', static_cast<char>(random())});
    clones.emplace_back(command, input.reader.get());
  }

  static void ExpectIntact(std::list<Process>& clones) {
    for (Process& clone : clones) {
      const Outcome outcome = clone.Wait();
      EXPECT_EQ(outcome.out, "intact");
      EXPECT_EQ(outcome.err, "");
    }
    clones.clear();
  }

  // Half as many again are killed amid their faults. The cache holds a quarter of what each reads.
  void ExpectClonesToOutliveKills(size_t count) {
    SaveChain({"--cache-size", "0"});
    const std::vector<std::string> flags = {"--cache-dir", cache.directory.path(), "--cache-size",
                                            "17M"};
    std::list<Process> clones;
    while (clones.size() < count) {
      std::list<Process> doomed;
      StartChecking(doomed, flags);
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 40));
      kill(doomed.front().pid(), SIGKILL);
      for (int i = 0; i < 2; ++i) StartChecking(clones, flags);
    }
    ExpectIntact(clones);
    EXPECT_EQ(cache.held_bytes(), 16_MiB);
    EXPECT_LE(cache.allocated_bytes(), 17_MiB);
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
  std::minstd_rand random{1};
};

TEST_F(VmmCache, ByDefaultASaveFillsTheUsersOwnCache) {
  SaveChain({});
  const auto list = [] { return Execute({VmmPath(), "cache", "list"}).out; };
  EXPECT_THAT(list(), AllOf(HasSubstr(fmt::format("/dev/shm/kvmcore-{} ", geteuid())),
                            HasSubstr("64 MiB  idle    " + Path("f/memory")),
                            HasSubstr("16 MiB  idle    " + Path("d/memory"))));
  std::list<Process> clones;
  StartChecking(clones, {});
  ExpectIntact(clones);

  for (const char* name : {"f", "s", "d"}) std::filesystem::remove_all(Path(name));
  EXPECT_TRUE(Eventually([&] { return list().find(Path("")) == std::string::npos; }));
}

TEST_F(VmmCache, ItIsWarmedSharedAndDropped) {
  SaveChain({"--cache-size", "0"});
  const std::string place = cache.directory.path();
  const Outcome warmed =
      Execute({VmmPath(), "cache", "warm", Path("s"), "--cache-dir", place, "--json"});
  EXPECT_THAT(warmed.out, HasSubstr(fmt::format(R"("bytes": {})", 64_MiB))) << warmed.err;

  {
    const ServedVmm clone({VmmPath(), "restore", Path("s"), "--cache-dir", place});
    EXPECT_THAT(ReadFile(fmt::format("/proc/{}/maps", clone.process.pid())), HasSubstr(place));
    EXPECT_THAT(Execute({VmmPath(), "cache", "drop", "--cache-dir", place}).out,
                HasSubstr("64 MiB  in use"));
  }
  EXPECT_TRUE(Eventually([&] {
    return Execute({VmmPath(), "cache", "drop", "--cache-dir", place}).status == 0 &&
           is_empty(cache.directory.path());
  }));
}

using CacheConfinement = VmmCache;  // A sanitized `vmm` is not confined.

TEST_F(CacheConfinement, UnderAllowDirOnlyANamedOneIsUsed) {
  SaveChain({"--cache-size", "0"});
  const auto maps = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {VmmPath(), "restore", Path("d"), "--allow-dir", Path("")});
    const ServedVmm clone(flags);
    return ReadFile(fmt::format("/proc/{}/maps", clone.process.pid()));
  };
  EXPECT_THAT(maps({}), Not(HasSubstr("/dev/shm")));
  const std::string place = cache.directory.path() / "new";
  EXPECT_THAT(maps({"--cache-dir", place}), HasSubstr(place));
}

TEST_F(VmmCache, ClonesOfAChainOutliveKillsInACacheThatIsTooSmall) {
  ExpectClonesToOutliveKills(8);
}
TEST_F(VmmCache, LongSoDoAHundred) { ExpectClonesToOutliveKills(100); }

}  // namespace
}  // namespace kvmcore
