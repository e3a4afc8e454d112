// Collecting, beside pushes and readers.
#include "store/store_fixture.h"

namespace kvmcore {
namespace {

struct StoreCollect : StoreFixture {
  // The store then has the packs of `snapshot`, which nothing needs.
  void StartWithGarbage() {
    objects = std::make_shared<MemoryStore>();
    Must(Store().Push(snapshot, "old"));
    Must(Store().Remove("old"));
  }

  // Runs `interloper` in the place just before call number `step` of `act`. False if that has
  // fewer.
  bool Interleave(int step, const std::function<void(const SnapshotStore&)>& act,
                  const std::function<void()>& interloper) const {
    std::atomic<int> calls = 0;
    act(Through([&](const auto&, const auto&) {
      if (calls++ == step) interloper();
      return absl::OkStatus();
    }));
    return calls > step;
  }

  const std::string memory = Pages(2_MiB, 1);
  const Snapshot snapshot = Make("one", memory);
};

TEST_F(StoreCollect, FreesWhatOnlyRemovedSnapshotsNeeded) {
  ASSERT_OK(Store().Push(snapshot, "stays"));
  ASSERT_OK(Store().Push(Make("two", Pages(2_MiB, 2)), "goes"));
  ASSERT_OK(objects->Put("packs/holiday.jpg", "someone else's", {}));
  ASSERT_OK(objects->Put("leases/flat.pdf", "someone else's", {}));
  ASSERT_OK(Store().Remove("goes"));
  objects->LetTimePass(std::chrono::hours(2));

  const CollectReport report = Must(Store().Collect());
  EXPECT_EQ(report.removed_packs, 1);
  EXPECT_EQ(report.kept_packs, 1);
  EXPECT_EQ(objects->Keys("packs/").size(), 2);
  EXPECT_THAT(objects->Keys("leases/"), ElementsAre("leases/flat.pdf"));
  EXPECT_TRUE(Holds("stays", memory));
}

TEST_F(StoreCollect, MayRunAtAnyStepOfAPush) {
  const auto push = [&](const SnapshotStore& store) { EXPECT_OK(store.Push(snapshot, "new")); };
  int step = 0;
  for (bool is_within = true; is_within; ++step) {
    StartWithGarbage();
    is_within = Interleave(step, push, [&] { EXPECT_OK(Store().Collect()); });
    EXPECT_TRUE(Holds("new", memory)) << step;
  }
  EXPECT_GT(step, 6);
}

TEST_F(StoreCollect, APushMayRunAtAnyStepOfIt) {
  const auto collect = [](const SnapshotStore& store) { EXPECT_OK(store.Collect()); };
  int step = 0;
  for (;; ++step) {
    StartWithGarbage();
    if (!Interleave(step, collect, [&] { EXPECT_OK(Store().Push(snapshot, "new")); })) break;
    EXPECT_TRUE(Holds("new", memory)) << step;
  }
  EXPECT_GT(step, 6);
}

TEST_F(StoreCollect, SparesARemovedSnapshotWhileItIsOpen) {
  ASSERT_OK(Store().Push(snapshot, "one"));
  {
    const Snapshot opened = Must(Store("guest's").Open("one"));
    ASSERT_TRUE(Eventually([&] { return !objects->Keys("leases/").empty(); }));
    ASSERT_OK(Store().Remove("one"));
    EXPECT_EQ(Must(Store().Collect()).removed_packs, 0);
    EXPECT_TRUE(Must(MemoryOf(opened)) == memory);
  }
  EXPECT_EQ(Must(Store().Collect()).removed_packs, 1);
}

TEST_F(StoreCollect, TheLeaseOfAKilledProcessEndsAfterAnHour) {
  const auto cannot_end = [](const std::string& call, const auto&) {
    const bool is_dead = call.starts_with("delete") || call.starts_with("put snapshots");
    return is_dead ? absl::InternalError("killed") : absl::OkStatus();
  };
  EXPECT_THAT(Through(cannot_end).Push(snapshot, "one"), FailsWith("killed"));
  objects->LetTimePass(std::chrono::minutes(59));
  EXPECT_EQ(Must(Store().Collect()).removed_packs, 0);
  objects->LetTimePass(std::chrono::minutes(2));
  EXPECT_EQ(Must(Store().Collect()).removed_packs, 1);
  EXPECT_THAT(objects->Keys(""), IsEmpty());
}

TEST_F(StoreCollect, FreesNothingWhileAManifestCannotBeRead) {
  ASSERT_OK(Store().Push(snapshot, "one"));
  std::string manifest = Must(objects->Get("snapshots/one", 0, 1_MiB, {}));
  manifest[8] = 2;  // Its version.
  ASSERT_OK(objects->Put("snapshots/one", manifest, {}));
  EXPECT_THAT(Store().Collect(), AllOf(FailsWith("'one'"), FailsWith("version 2")));
  EXPECT_EQ(objects->Keys("packs/").size(), 1);
}

TEST_F(StoreCollect, FreesNothingOnAFalseWordThatAManifestIsGone) {
  ASSERT_OK(Store().Push(snapshot, "one"));
  const auto lies = [](const std::string& call, const auto&) {
    return call.starts_with("get snapshots/") ? absl::NotFoundError("no") : absl::OkStatus();
  };
  EXPECT_THAT(Through(lies).Collect(), FailsWith("snapshots/one"));
  EXPECT_EQ(objects->Keys("packs/").size(), 1);
}

TEST_F(StoreCollect, InADirectoryAManifestCountsWhateverItsDate) {
  const std::filesystem::path place = shelf.directory.path() / "store";
  const SnapshotStore store(Must(OpenObjectStore("file://" + place.native())), OnHost(""));
  EXPECT_OK(store.Collect());
  EXPECT_FALSE(exists(place));
  ASSERT_OK(store.Push(snapshot, "one"));
  Execute({"touch", "-d", "@0", place / "snapshots/one"});
  EXPECT_EQ(Must(store.Collect()).kept_packs, 1);
}

TEST_F(StoreCollect, AReaderThatComesJustTooLateIsTold) {
  ASSERT_OK(Store().Push(snapshot, "one"));
  StoreOptions options = OnHost("guest's");
  ASSERT_OK(SnapshotStore(objects, options).Open("one"));
  ASSERT_OK(Store().Remove("one"));
  ASSERT_EQ(Must(Store().Collect()).removed_packs, 1);

  std::atomic<bool> was_told = false;
  options.on_warning = [&](const absl::Status& why) { was_told = absl::IsDataLoss(why); };
  const Snapshot stale = Must(SnapshotStore(objects, options).Open("one"));
  EXPECT_TRUE(Eventually([&] { return was_told.load(); }));
  EXPECT_THAT(SnapshotStore(objects, options).Open("one"), HasCode(Code::kNotFound));
}

}  // namespace
}  // namespace kvmcore
