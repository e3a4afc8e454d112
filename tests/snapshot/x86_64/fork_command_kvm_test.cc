// `vmm fork`, and live saves through `vmm ctl`, of a guest with a disk.
#include <csignal>

#include <absl/strings/match.h>

#include "support/cache.h"
#include "support/scribe.h"

namespace kvmcore {
namespace {

struct VmmFork : testing::Test {
  static Scribe Fork(const Scribe& parent, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {VmmPath(), "fork", "--api-sock", parent.vmm.socket});
    return {flags, parent.expected};
  }
  static std::string WhyNoFork(const Scribe& parent) {
    return Execute({VmmPath(), "fork", "--api-sock", parent.vmm.socket}).err;
  }
  Scribe Restore(const std::string& name, const std::string& expected) const {
    return {{VmmPath(), "restore", Path(name), "--cache-dir", cache.directory.path()}, expected};
  }
  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }

  const SnapshotShelf shelf;
  const ScratchCache cache;
  const std::string contents = Scribble(4096, 1);
  const std::string base = shelf.directory.Write("base", contents);
};

TEST_F(VmmFork, EachChildHasADiskOfItsOwnAndOutlivesItsParent) {
  Scribe parent(Scribe::Booting(base + ",overlay=" + Path("kept")), contents);
  parent.Write(8, 128, 2);
  Scribe first = Fork(parent);
  EXPECT_TRUE(first.Agrees());
  parent.Clear(VIRTIO_BLK_T_DISCARD, 64, 512);
  parent.Write(1001, 3, 3);
  Scribe second = Fork(parent, {"--memory-limit", "16M"});
  EXPECT_TRUE(second.Agrees());
  EXPECT_TRUE(parent.Agrees());
  kill(parent.vmm.process.pid(), SIGKILL);

  first.Write(0, 64, 4);
  second.Write(32, 64, 5);
  Scribe grandchild = Fork(second);
  grandchild.Write(2000, 8, 6);
  for (Scribe* guest : {&first, &second, &grandchild}) EXPECT_TRUE(guest->Agrees());

  const Outcome saved = grandchild.vmm.Ctl({"snapshot", Path("saved"), "--live"});
  EXPECT_THAT(saved.out, HasSubstr("was held for")) << saved.err;
  EXPECT_TRUE(Restore("saved", grandchild.expected).Agrees());
  EXPECT_TRUE(ReadFile(base) == contents);
}

TEST_F(VmmFork, ACloneIsForkedEvenOnceItsSnapshotIsGone) {
  Scribe original(Scribe::Booting(base), contents);
  original.Write(8, 128, 2);
  EXPECT_THAT(WhyNoFork(original), HasSubstr("start the parent with an overlay"));
  const Outcome saved =
      original.vmm.Ctl({"snapshot", Path("saved"), "--with-disks", "--live", "--json"});
  EXPECT_THAT(saved.out, HasSubstr("pause_us")) << saved.err;

  Scribe clone = Restore("saved", original.expected);
  clone.Write(100, 64, 3);
  std::filesystem::remove_all(Path("saved"));
  EXPECT_TRUE(Fork(clone, {"--cache-dir", cache.directory.path()}).Agrees());
  EXPECT_TRUE(Fork(clone, {"--cache-size", "0"}).Agrees());
}

TEST_F(VmmFork, AChildNeedsASocketOfItsOwn) {
  std::vector<std::string> command = Scribe::Booting(base + ",ro");
  command.insert(command.end(), {"--vsock", Path("parent.sock")});
  Scribe parent(command, contents);
  EXPECT_TRUE(parent.Agrees());
  EXPECT_THAT(WhyNoFork(parent), HasSubstr("give --vsock"));
  EXPECT_TRUE(Fork(parent, {"--vsock", Path("child.sock")}).Agrees());
  EXPECT_TRUE(std::filesystem::is_socket(Path("parent.sock")));
}

TEST_F(VmmFork, AReadOnlyImageThatHasBeenReplacedIsRefused) {
  Scribe parent(Scribe::Booting(base + ",ro"), contents);
  EXPECT_TRUE(parent.Agrees());
  const std::filesystem::path other = shelf.directory.Write("other", Scribble(4096, 2));
  last_write_time(other, last_write_time(other) + std::chrono::seconds(1));
  rename(other, base);
  EXPECT_THAT(WhyNoFork(parent), HasSubstr("no longer the one that the parent has"));
}

TEST_F(VmmFork, ACancelThatNamesADirectorySparesASaveIntoAnother) {
  const Scribe guest(Scribe::Booting(shelf.directory.Write("large", Scribble(1 << 18, 1))), "");
  const auto cancel = [&](const std::string& name) {
    return guest.vmm.Call("DELETE", "/kvmcore/snapshot",
                          fmt::format(R"({{"directory": "{}"}})", Path(name)));
  };
  Process saving({VmmPath(), "ctl", "--api-sock", guest.vmm.socket, "snapshot", Path("saved"),
                  "--live", "--with-disks"});
  ASSERT_TRUE(Eventually(
      [&] { return absl::StrContains(cancel("other").status().message(), "another save"); }));
  EXPECT_EQ(saving.Wait().status, 0);
}

TEST_F(VmmFork, AChildOrAClientThatIsKilledAtAnyMomentLeavesTheParentWhole) {
  Scribe parent(Scribe::Booting(base + ",overlay"), contents);
  ASSERT_EQ(parent.vmm.Ctl({"snapshot", Path("saved")}).status, 0);
  for (uint64_t round = 0; round < 12; ++round) {
    parent.Write(round * 16, 8, round);
    const Process child({VmmPath(), "fork", "--api-sock", parent.vmm.socket});
    const Process client(
        {VmmPath(), "ctl", "--api-sock", parent.vmm.socket, "snapshot", Path("live"), "--live"});
    std::this_thread::sleep_for(std::chrono::milliseconds(round));
    kill(child.pid(), SIGKILL);
    kill(client.pid(), round % 2 == 0 ? SIGKILL : SIGINT);
  }
  ASSERT_EQ(parent.vmm.Ctl({"snapshot", Path("diff"), "--diff", "--live"}).status, 0);
  EXPECT_TRUE(Restore("diff", parent.expected).Agrees());
  EXPECT_TRUE(Fork(parent).Agrees());
  EXPECT_THAT(parent.vmm.Ctl({"cancel"}).err, HasSubstr("no save is under way"));
}

TEST_F(VmmFork, EachDeviceHasCounters) {
  Scribe guest(Scribe::Booting(base), contents);
  guest.Write(8, 128, 2);
  guest.Flush();
  EXPECT_EQ(guest.vmm.Get("/kvmcore/stats", "requests"), 2);
  EXPECT_EQ(guest.vmm.Get("/kvmcore/stats", "bytes_from_guest"),
            64_KiB + 2 * sizeof(virtio_blk_outhdr));
  EXPECT_THAT(guest.vmm.Ctl({"stats", "--prometheus"}).out,
              HasSubstr("kvmcore_device_bytes_to_guest_total{device=\"disk/disk0\"} 2\n"));
}

}  // namespace
}  // namespace kvmcore
