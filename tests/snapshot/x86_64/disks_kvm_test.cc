// The disks that snapshots hold, through `vmm`'s own commands.
#include "kvmcore/machine/machine.h"
#include "support/cache.h"
#include "support/disks.h"
#include "support/scribe.h"

namespace kvmcore {
namespace {

struct SavedDisks : testing::Test {
  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }

  static Outcome Vmm(std::vector<std::string> words) {
    words.insert(words.begin(), VmmPath());
    return Execute(words);
  }
  void Save(const Scribe& guest, const std::string& name,
            std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"snapshot", Path(name)});
    const Outcome outcome = guest.vmm.Ctl(flags);
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
  }
  // Saves a guest that has written 64 KiB, and returns its disk.
  std::string SaveAGuest(const std::string& options,
                         const std::vector<std::string>& flags = {}) const {
    Scribe guest(Scribe::Booting(base + options), contents);
    guest.Write(8, 128, 2);
    Save(guest, "saved", flags);
    return guest.expected;
  }
  Scribe Restore(const std::string& name, const std::string& expected,
                 std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(),
                 {VmmPath(), "restore", Path(name), "--cache-dir", cache.directory.path()});
    return {flags, expected};
  }
  SnapshotDisk DiskOf(const std::string& name) const {
    return Must(Snapshot::Open(shelf[name])).info().disks.at(0);
  }
  std::vector<std::filesystem::path> DiskFilesOf(const std::string& name) const {
    std::vector<std::filesystem::path> files;
    for (const auto& file : std::filesystem::directory_iterator(Path(name))) {
      if (file.path().filename().native().starts_with("state.disk")) files.push_back(file);
    }
    return files;
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
  const std::string contents = Scribble(4096, 1);
  const std::string base = shelf.directory.Write("base", contents);
};

TEST_F(SavedDisks, TheGuestGoesOnAndEachCloneHasADiskOfItsOwn) {
  Scribe parent(Scribe::Booting(base + ",overlay"), contents);
  parent.Write(8, 128, 2);
  Save(parent, "saved");
  const std::string saved = parent.expected;
  parent.Write(0, 64, 3);

  Scribe first = Restore("saved", saved);
  Scribe second = Restore("saved", saved);
  first.Write(9, 1, 4);
  second.Clear(VIRTIO_BLK_T_DISCARD, 0, 300);
  for (Scribe* guest : {&parent, &first, &second}) EXPECT_TRUE(guest->Agrees());
  EXPECT_TRUE(ReadFile(base) == contents);
  EXPECT_EQ(Must(ListCache(cache.options())).snapshots.size(), 2);  // The memory, and the disk.
}

TEST_F(SavedDisks, ADiffHoldsOnlyWhatWasWrittenSince) {
  Scribe guest = Restore("saved", SaveAGuest(",overlay"));
  EXPECT_EQ(DiskOf("saved").data_bytes, 64_KiB);
  guest.Write(1000, 1, 3);
  Save(guest, "first", {"--diff"});
  EXPECT_EQ(DiskOf("first").data_bytes, 4_KiB);
  Save(guest, "second", {"--diff"});
  EXPECT_EQ(DiskOf("second").data_bytes, 0);
  Save(guest, "full");
  EXPECT_EQ(DiskOf("full").data_bytes, 68_KiB);
  EXPECT_TRUE(Restore("second", guest.expected).Agrees());
  EXPECT_THAT(Vmm({"snapshot", "info", Path("full")}).out, HasSubstr("disk0: 68 KiB of 2 MiB"));
}

TEST_F(SavedDisks, AChainCanBeMovedAsAWhole) {
  Scribe guest(Scribe::Booting(base + ",overlay"), contents);
  std::filesystem::create_directory(Path("here"));
  guest.Write(0, 8, 2);
  Save(guest, "here/full");
  guest.Write(8, 8, 3);
  Save(guest, "here/diff", {"--diff"});
  std::filesystem::rename(Path("here"), Path("there"));
  EXPECT_TRUE(Restore("there/diff", guest.expected).Agrees());
}

TEST_F(SavedDisks, ASaveOverAnotherLeavesNoneOfItsFiles) {
  SaveAGuest(",overlay");
  SaveAGuest(",overlay");
  EXPECT_EQ(DiskFilesOf("saved").size(), 1);
  SaveAGuest("");
  EXPECT_THAT(DiskFilesOf("saved"), IsEmpty());
}

TEST_F(SavedDisks, WithItsDisksASnapshotStandsAlone) {
  for (const char* options : {",overlay", ""}) {
    shelf.directory.Write("base", contents);
    const std::string saved = SaveAGuest(options, {"--with-disks"});
    std::filesystem::remove(base);
    EXPECT_TRUE(DiskOf("saved").stands_alone);
    Scribe clone = Restore("saved", saved);
    clone.Write(3, 2, 5);
    EXPECT_TRUE(clone.Agrees());
  }
}

TEST_F(SavedDisks, ABaseThatHasChangedOrGoneIsRefusedByName) {
  const std::string saved = SaveAGuest(",overlay");
  const auto expect_refusals = [&](const std::string& why) {
    for (const std::vector<std::string>& command :
         {std::vector<std::string>{"restore", Path("saved")},
          {"snapshot", "verify", Path("saved")},
          {"snapshot", "export-disk", Path("saved"), Path("raw")}}) {
      const Outcome outcome = Vmm(command);
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, AllOf(HasSubstr(base), HasSubstr(why)));
    }
  };
  std::filesystem::rename(base, Path("moved"));
  expect_refusals("No such file");
  shelf.directory.Write("base", contents.substr(0, 1_MiB) + std::string(1_MiB, 'x'));
  expect_refusals("has changed");

  EXPECT_TRUE(Restore("saved", saved, {"--disk", Path("moved")}).Agrees());
  Vmm({"snapshot", "export-disk", Path("saved"), Path("raw"), "--base", Path("moved")});
  EXPECT_TRUE(ReadFile(Path("raw")) == saved);
}

TEST_F(SavedDisks, DamageToADiskFileIsFound) {
  SaveAGuest(",overlay");
  const std::filesystem::path file = DiskFilesOf("saved").at(0);
  FlipByte(file, file_size(file) / 2);
  EXPECT_THAT(Vmm({"snapshot", "verify", Path("saved")}).err, HasSubstr(file.native()));
  EXPECT_EQ(Vmm({"snapshot", "export-disk", Path("saved"), Path("raw")}).status, 1);
  EXPECT_FALSE(std::filesystem::exists(Path("raw")));
  std::filesystem::remove(file);
  EXPECT_THAT(Vmm({"restore", Path("saved")}).err, HasSubstr(file.native()));
}

TEST_F(SavedDisks, NoFileOfTheUsersIsWrittenOver) {
  SaveAGuest(",overlay");
  const std::string taken = shelf.directory.Write("taken", "mine");
  EXPECT_THAT(Vmm({"snapshot", "export-disk", Path("saved"), taken}).err, HasSubstr("exists"));
  EXPECT_THAT(Vmm({"restore", Path("saved"), "--disk", ",overlay=" + taken}).err,
              HasSubstr("needs a new file"));
  EXPECT_EQ(ReadFile(taken), "mine");
}

TEST_F(SavedDisks, GoThroughFirecrackersRoutesToo) {
  const std::string config =
      shelf.directory.Write("config", fmt::format(R"({{"boot-source": {{"kernel_image_path": "{}"}},
        "machine-config": {{"vcpu_count": 1, "mem_size_mib": 32, "track_dirty_pages": true}},
        "drives": [{{"drive_id": "a", "path_on_host": "{}", "is_root_device": false}}],
        "kvmcore": {{"drives": [{{"drive_id": "a", "overlay": true}}]}}}})",
                                                  GuestPath("scribe"), base));
  Scribe guest({VmmPath(), "--config-file", config}, contents);
  for (const char* type : {"Full", "Diff"}) {
    guest.Write(type[0], 9, 2);
    ASSERT_EQ(guest.vmm.Ctl({"pause"}).status, 0);
    ASSERT_OK(guest.vmm.Call(
        "PUT", "/snapshot/create",
        fmt::format(R"({{"snapshot_path": "{}", "mem_file_path": "{}", "snapshot_type": "{}"}})",
                    Path("state"), Path("memory"), type)));
    ASSERT_EQ(guest.vmm.Ctl({"resume"}).status, 0);
  }
  Scribe clone({VmmPath()}, guest.expected);
  ASSERT_OK(clone.vmm.Call(
      "PUT", "/snapshot/load",
      fmt::format(R"({{"snapshot_path": "{}", "mem_file_path": "{}", "resume_vm": true}})",
                  Path("state"), Path("memory"))));
  EXPECT_TRUE(clone.Agrees());
  EXPECT_TRUE(ReadFile(base) == contents);
}

TEST_F(SavedDisks, ClonesOfAPlainDiskTakeOverlaysButNeverAUsedOne) {
  const std::string saved = SaveAGuest("");
  const std::string kept = ",overlay=" + Path("kept");
  for (const std::string& flag : {std::string(",overlay"), kept}) {
    Scribe clone = Restore("saved", saved, {"--disk", flag});
    clone.Write(0, 8, 5);
    EXPECT_TRUE(clone.Agrees());
  }
  EXPECT_THAT(Vmm({"restore", Path("saved"), "--disk", kept}).err, HasSubstr("needs a new file"));
  EXPECT_THAT(Vmm({"restore", Path("saved"), "--disk", Path("kept")}).err,
              HasSubstr("is an overlay"));
  EXPECT_TRUE(ReadFile(base) == saved);
}

TEST_F(SavedDisks, TheApiGivesALoadedDriveItsOverlayAndKeepsIt) {
  const std::string saved = SaveAGuest("");
  Scribe clone({VmmPath(), "--cache-size", "0"}, saved);
  ASSERT_OK(clone.vmm.Call("PUT", "/kvmcore/config",
                           R"({"drives": [{"drive_id": "disk0", "overlay": true}]})"));
  ASSERT_OK(clone.vmm.Call("PUT", "/kvmcore/config", R"({"memory_limit_mib": 24})"));
  ASSERT_OK(clone.vmm.Call(
      "PUT", "/snapshot/load",
      fmt::format(R"({{"snapshot_path": "{}", "mem_file_path": "{}", "resume_vm": true}})",
                  Path("saved/state"), Path("saved/memory"))));
  clone.Write(0, 8, 5);
  EXPECT_TRUE(clone.Agrees());
  EXPECT_TRUE(ReadFile(base) == saved);
}

TEST_F(SavedDisks, TheApiDescribesAnOverlayThatAFlagGave) {
  const Scribe guest(Scribe::Booting(base + ",overlay"), contents);
  EXPECT_THAT(Must(guest.vmm.Call("GET", "/vm/config")), HasSubstr(R"("overlay":true)"));
}

}  // namespace
}  // namespace kvmcore
