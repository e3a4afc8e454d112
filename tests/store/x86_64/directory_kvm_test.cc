// Guests from a store that is a directory, through `vmm`'s own commands.
#include "store/x86_64/stored_guests.h"
#include "support/receiver.h"

namespace kvmcore {
namespace {

using DirectoryStore = StoredGuests;

TEST_F(DirectoryStore, AGuestRunsFromItInEachWayAndIsPulledListedAndCollected) {
  PushChecker("my guest");
  const Words with_no_room = {"--memory-limit", "32M", "--store-cache-size", "0"};
  EXPECT_EQ(Check(Restoring("my guest", with_no_room), /*is_in_order=*/true).out, "intact");
  for (const Words& flags : {Words(), Words{"--eager"}}) {
    const Outcome outcome = Check(Restoring("my guest", flags));
    EXPECT_EQ(outcome.out + outcome.err, "intact");
  }
  EXPECT_THAT(Vmm({"snapshot", "list", Url("")}).out, testing::EndsWith("MiB  my guest\n"));
  EXPECT_THAT(Vmm({"snapshot", "info", Url("my guest")}).out, HasSubstr("68 MiB"));
  EXPECT_EQ(Vmm({"snapshot", "verify", Url("my guest")}).status, 0);
  ASSERT_EQ(Vmm({"snapshot", "pull", Url("my guest"), Path("pulled")}).status, 0);

  ASSERT_EQ(Vmm({"snapshot", "remove", Url("my guest")}).status, 0);
  EXPECT_THAT(Vmm({"snapshot", "collect", Url(""), "--json"}).out, HasSubstr(R"("kept_packs": 0)"));
  EXPECT_EQ(Check({VmmPath(), "restore", Path("pulled"), "--cache-size", "0"}).out, "intact");
  EXPECT_THAT(Vmm({"cache", "drop", "--stores", "--json"}).out, HasSubstr(R"("held_bytes": 0)"));
}

TEST_F(DirectoryStore, WarmingOrAnEagerRestoreEndsTheNeedForIt) {
  const std::string disk = PushScribe("scribe");
  const Words warm = {"cache", "warm", Url("scribe"), "--cache-dir", cache.directory.path()};
  ASSERT_EQ(Vmm(warm).status, 0);
  Scribe eager(Restoring("scribe", {"--eager"}), disk);
  eager.Flush();
  std::filesystem::remove_all(Path("store"));

  EXPECT_TRUE(eager.Agrees());
  EXPECT_TRUE(
      Scribe(VmmOn("first", {"restore", Url("scribe"), "--cache-size", "0"}), disk).Agrees());
}

TEST_F(DirectoryStore, AnEagerRestoreDoesNotCountAsWarming) {
  const std::string disk = PushScribe("scribe");
  const auto favoured = [&] {
    return Execute({"find", Path("second"), "-name", "*-favoured"}).out;
  };
  EXPECT_TRUE(Scribe(Restoring("scribe", {"--eager"}), disk).Agrees());
  EXPECT_EQ(favoured(), "");
  const Words warm = VmmOn("second", {"cache", "warm", Url("scribe"), "--cache-size", "0"});
  ASSERT_EQ(Execute(warm).status, 0);
  EXPECT_NE(favoured(), "");
}

TEST_F(DirectoryStore, ItsGuestIsForkedAndSavedButNotAsADiffAtFirst) {
  const std::string disk = PushScribe("scribe");
  Scribe parent(Restoring("scribe"), disk);
  parent.Write(3000, 16, 2);
  EXPECT_THAT(parent.vmm.Ctl({"snapshot", Path("diff"), "--diff"}).err, HasSubstr("a store"));
  Scribe child({VmmPath(), "fork", "--api-sock", parent.vmm.socket}, parent.expected);
  ASSERT_EQ(parent.vmm.Ctl({"snapshot", Path("full")}).status, 0);
  parent.Write(5000, 16, 3);
  ASSERT_EQ(parent.vmm.Ctl({"snapshot", Path("diff"), "--diff"}).status, 0);

  for (const char* gone : {"store", "second"}) std::filesystem::remove_all(Path(gone));
  EXPECT_TRUE(child.Agrees());
  EXPECT_TRUE(
      Scribe({VmmPath(), "restore", Path("diff"), "--cache-size", "0"}, parent.expected).Agrees());
}

TEST_F(DirectoryStore, ItsGuestMigratesWithOnlyWhatItWrote) {
  const std::string disk = PushScribe("scribe");
  Scribe source(Restoring("scribe"), disk);
  source.Write(3000, 16, 2);
  const Pipe orders;
  Receiver target(
      {"--snapshot", Url("scribe"), "--store-cache-dir", Path("third"), "--cache-size", "0"},
      orders.reader.get());
  const Outcome moved = Execute(MigrateCommand(source.vmm.socket, target.address, {"--json"}));
  ASSERT_EQ(moved.status, 0) << moved.err;
  constexpr std::string_view kKey = R"("moved_bytes":)";
  EXPECT_LT(std::stoull(moved.out.substr(moved.out.find(kKey) + kKey.size())), 1_MiB);
  ScribeConsole arrived(orders, target.process);
  arrived.expected = source.expected;
  EXPECT_TRUE(arrived.Agrees());
}

TEST_F(DirectoryStore, ALostPackStopsTheGuestWithAnError) {
  PushChecker("checker");
  const std::string disk = PushScribe("scribe");
  Scribe scribe(Restoring("scribe"), disk);
  EXPECT_TRUE(scribe.Agrees(0, 8));
  std::filesystem::remove_all(Path("store/packs"));

  EXPECT_ANY_THROW(scribe.Agrees(12'000, 8));
  const Outcome of_the_disk = scribe.vmm.process.Wait();
  EXPECT_EQ(of_the_disk.status, 1);
  EXPECT_THAT(of_the_disk.err, AllOf(HasSubstr("is lost"), HasSubstr("store/packs/")));

  const Outcome of_the_memory = Check(Restoring("checker"));
  EXPECT_EQ(of_the_memory.status, 1);
  EXPECT_EQ(of_the_memory.out, "");
  EXPECT_THAT(of_the_memory.err, HasSubstr("store/packs/"));
}

TEST_F(DirectoryStore, WrongCallsAreRefused) {
  for (const Words& words : std::vector<Words>{{"restore", "s3://bucket"},
                                               {"restore", Url("")},
                                               {"snapshot", "push", Path("a"), Path("b")},
                                               {"snapshot", "pull", Url("a"), Url("b")},
                                               {"snapshot", "list", Path("")},
                                               {"ctl", "--api-sock", "s", "snapshot", Url("a")}}) {
    EXPECT_EQ(Vmm(words).status, 2) << words.back();
  }
  const Outcome missing = Execute(Restoring("missing"));
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("no snapshot 'missing'"));
}

using StoreConfinement = StoredGuests;  // A sanitized `vmm` is not confined.

TEST_F(StoreConfinement, UnderAllowDirAGuestNeedsNeitherTheStoreNorItsCacheAllowed) {
  PushChecker("checker");
  const ScratchDirectory allowed;
  const Outcome outcome = Check(Restoring("checker", {"--allow-dir", allowed.path()}));
  EXPECT_EQ(outcome.out + outcome.err, "intact");
}

}  // namespace
}  // namespace kvmcore
