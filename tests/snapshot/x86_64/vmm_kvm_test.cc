// Snapshots through `vmm`'s own commands.
#include <csignal>
#include <deque>
#include <random>
#include <regex>

#include "kvmcore/machine/machine.h"
#include "support/api.h"
#include "support/snapshots.h"
#include "support/toucher.h"

namespace kvmcore {
namespace {

struct VmmSnapshot : testing::Test {
  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }

  const SnapshotShelf shelf;
};

TEST_F(VmmSnapshot, ADiskThatHasChangedIsPointedOut) {
  const std::string disk = shelf.directory.Write("disk", "data");
  {
    const ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("counter"), "--disk", disk});
    ASSERT_EQ(vmm.Ctl({"snapshot", Path("base")}).status, 0);
  }
  const auto warns = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {VmmPath(), "restore", Path("base")});
    ServedVmm vmm(flags);
    vmm.Ctl({"stop"});
    return vmm.process.Wait().err.find("was written after the snapshot") != std::string::npos;
  };
  EXPECT_FALSE(warns({}));
  EXPECT_FALSE(warns({"--disk", shelf.directory.Write("copy", "data")}));
  EXPECT_TRUE(warns({"--disk", shelf.directory.Write("copy", "news")}));
  shelf.directory.Write("disk", "news");
  EXPECT_TRUE(warns({}));
  EXPECT_TRUE(warns({"--disk", disk}));
  EXPECT_THAT(Execute({VmmPath(), "restore", Path("base"), "--disk",
                       shelf.directory.Write("other", std::string(513, 'x'))})
                  .err,
              HasSubstr("has another size"));
}

TEST_F(VmmSnapshot, TenClonesShareTheirPagesAndAKillSparesTheEarlierSnapshot) {
  constexpr GuestRange kData = {GuestAddress(16_MiB), 32_MiB};
  {
    // The guest reads its page tables and its order, and keeps writing 1 MiB.
    const auto machine = Must(Machine::Create({.kernel = GuestPath("toucher"), .memory = 64_MiB}));
    std::vector<uint64_t> noise(kData.size / 8);
    std::ranges::generate(noise, std::mt19937_64(1));
    Must(machine->memory().Write(kData.start, std::as_bytes(std::span(noise))));
    Must(machine->Start());
    Toucher(machine->memory()).Touch({kData.start, 1_MiB});
    Must(machine->Save(shelf["base"], {MemoryFormat::kRaw}));
  }
  std::deque<ServedVmm> clones;
  for (int i = 0; i < 10; ++i)
    clones.emplace_back(std::vector<std::string>{VmmPath(), "restore", Path("base")});
  for (const ServedVmm& clone : clones) {
    const std::regex mapping("base/memory\n[^]*?Shared_Clean: +(\\d+)[^]*?Anonymous: +(\\d+)");
    std::smatch sizes;
    std::string maps;
    EXPECT_TRUE(Eventually([&] {
      maps = ReadFile(fmt::format("/proc/{}/smaps", clone.process.pid()));
      maps = maps.substr(maps.find("base/memory\n"), 1000);
      return std::regex_search(maps, sizes, mapping) && std::stoi(sizes[2]) >= 1024 &&
             std::stoi(sizes[1]) > 0;
    })) << maps;
    EXPECT_LT(std::stoi(sizes[2]), 1200);
  }
  while (clones.size() > 1) clones.pop_back();

  ASSERT_EQ(clones[0].Ctl({"snapshot", Path("next")}).status, 0);
  const std::string id = Must(Snapshot::Open(shelf["next"])).info().id;
  const Process saving(
      {VmmPath(), "ctl", "--api-sock", clones[0].socket, "snapshot", Path("next")});
  EXPECT_TRUE(Eventually([&] { return std::filesystem::exists(Path("next/memory.partial")); }));
  kill(clones[0].process.pid(), SIGKILL);
  clones[0].process.Wait();
  const Snapshot left = Must(Snapshot::Open(shelf["next"]));
  EXPECT_OK(left.Verify());
  EXPECT_TRUE(left.info().id == id || !std::filesystem::exists(Path("next/state.partial")));
}

}  // namespace
}  // namespace kvmcore
