// Debian's kernel through forks and live saves.
#include <sys/mount.h>

#include <set>

#include "support/cache.h"
#include "support/root_disk.h"
#include "support/shell_guest.h"
#include "support/testing.h"
#include "support/workload.h"

namespace kvmcore {
namespace {

struct LinuxFork : testing::Test {
  LinuxFork() { create_directory(small); }
  ~LinuxFork() override { umount(small.c_str()); }

  std::unique_ptr<ShellGuest> BootBusyGuest() const {
    MachineConfig config = ShellGuest::Config();
    config.vcpus = 2;
    config.cmdline = QuietBoot() + "root=/dev/vda rw memhp_default_state=online_movable";
    config.disks = {{.path = disk.path(), .overlay = true}};
    config.hotplug = {1_GiB};
    auto guest = std::make_unique<ShellGuest>(config);
    Must(guest->machine().SetHotplug(128_MiB));
    for (const char* line : kCheckUnderLoad) guest->Run(line);
    return guest;
  }

  // A full disk comes between a live save and its live diff, which is then restored.
  void ExpectLiveSavesToBeWhole(ShellGuest& guest, const std::string& name) const {
    Machine& machine = guest.machine();
    ASSERT_OK(machine.Save(shelf[name], {.live = true}));
    EXPECT_THAT(machine.Save(SnapshotFiles::In(small), {.diff = true, .live = true}),
                HasCode(Code::kResourceExhausted));
    ASSERT_OK(machine.Save(shelf[name + "-diff"], {.diff = true, .live = true}));
    machine.Pause();  // The lab has one CPU.
    ShellGuest restored(Must(Snapshot::Open(shelf[name + "-diff"])), {.cache = cache.options()});
    EXPECT_EQ(FaultsOf(restored), "");
    machine.Resume();
  }

  const RootDisk disk{"PS1= sh +m"};
  const SnapshotShelf shelf;
  const ScratchCache cache;
  const std::filesystem::path small = shelf.directory.path() / "small";
};

TEST_F(LinuxFork, LongThreeGenerationsUnderLoadLoseNothing) {
  MustSucceed(mount("t", small.c_str(), "tmpfs", 0, "size=16k"), "mount");
  std::unique_ptr<ShellGuest> guest = BootBusyGuest();
  EXPECT_EQ(FaultsOf(*guest), "");
  ExpectLiveSavesToBeWhole(*guest, "first");
  for (int generation = 1; generation <= 3; ++generation) {
    // The guest plugs or unplugs memory while it is forked.
    Must(guest->machine().SetHotplug(generation == 2 ? 128_MiB : 256_MiB));
    MachineConfig host;
    if (generation == 2) host.memory_limit = 160_MiB;
    auto child = std::make_unique<ShellGuest>(*guest, host);
    child->machine().Pause();
    EXPECT_EQ(FaultsOf(*guest), "");
    guest = std::move(child);
    guest->machine().Resume();
    EXPECT_EQ(FaultsOf(*guest), "");
    ExpectLiveSavesToBeWhole(*guest, std::to_string(generation));
  }
}

TEST(LinuxChildren, DrawOtherRandomNumbers) {
  ShellGuest parent(ShellGuest::Config());
  constexpr auto kDraw = "sleep 1; head -c 16 /dev/urandom | md5sum";
  parent.Run(kDraw);
  // Both children are of the very same instant.
  parent.machine().Pause();
  ShellGuest first(parent, {});
  ShellGuest second(parent, {});
  parent.machine().Resume();
  for (ShellGuest* child : {&first, &second}) {
    EXPECT_EQ(child->Run("sleep 1; dmesg | grep -c 'virtual machine fork'"), "1");
  }
  EXPECT_EQ(std::set({parent.Run(kDraw), first.Run(kDraw), second.Run(kDraw)}).size(), 3);
}

}  // namespace
}  // namespace kvmcore
