// Pushing, pulling, listing and removing.
#include "store/layout.h"
#include "store/store_fixture.h"

namespace kvmcore {
namespace {

using StorePush = StoreFixture;
using testing::Field;

TEST_F(StorePush, AChainOfVersion1ComesBackWhole) {
  const Snapshot diff = Must(Snapshot::Open(shelf["diff"]));
  ASSERT_OK(Store().Push(diff, "a b+c%2F é"));
  ASSERT_OK(Store().Pull("a b+c%2F é", shelf["pulled"]));
  EXPECT_OK(CompareMemory(shelf["pulled"], shelf["diff"]));
  EXPECT_EQ(Must(Snapshot::Open(shelf["pulled"])).info().id, diff.info().id);
  EXPECT_THAT(Must(Store().List()),
              ElementsAre(AllOf(Field(&StoredSnapshot::name, "a b+c%2F é"),
                                Field(&StoredSnapshot::memory_bytes, 8_MiB))));
}

TEST_F(StorePush, SendsOnlyChunksThatTheStoreLacksInWhateverFormat) {
  std::string memory = Pages(4_MiB, 1);
  const PushReport first = Must(Store().Push(Make("one", memory), "one"));
  EXPECT_GT(first.sent_bytes, 2_MiB);

  memory[1_MiB] ^= 1;
  const PushReport second = Must(Store().Push(Make("two", memory, MemoryFormat::kRaw), "two"));
  EXPECT_LT(second.sent_bytes, 100_KiB);
  EXPECT_TRUE(Holds("two", memory));
  EXPECT_TRUE(Holds("one", Pages(4_MiB, 1)));
}

TEST_F(StorePush, KeepsOneCopyOfAChunkThatRepeats) {
  std::string memory;
  while (memory.size() < 4_MiB) memory += Pages(128_KiB, 1);
  EXPECT_LT(Must(Store().Push(Make("one", memory), "one")).stored_bytes, 70_KiB);
  EXPECT_TRUE(Holds("one", memory));
}

TEST_F(StorePush, OneThatIsKilledShowsNothingAndGoesOnWhereItStopped) {
  const std::string memory = Pages(36_MiB, 1);
  const Snapshot snapshot = Make("one", memory);
  const auto dies_at_the_second_pack = [](const std::string& call, const auto&) {
    const bool is_dead = call.starts_with("delete") || call.starts_with("put snapshots") ||
                         (call.starts_with("put packs") && call.find("-1-") != std::string::npos);
    return is_dead ? absl::InternalError("killed") : absl::OkStatus();
  };
  EXPECT_THAT(Through(dies_at_the_second_pack).Push(snapshot, "one"), FailsWith("killed"));
  EXPECT_THAT(Must(Store().List()), IsEmpty());
  ASSERT_EQ(objects->Keys("packs/").size(), 1);

  EXPECT_EQ(Must(Store().Collect()).removed_packs, 0);  // Its lease is still there.
  EXPECT_LT(Must(Store().Push(snapshot, "one")).sent_bytes, 3_MiB);
  EXPECT_TRUE(Holds("one", memory));
}

TEST_F(StorePush, AWorkingSetIsPackedApartAndTravels) {
  const std::string memory = Pages(16_MiB, 1);
  const Snapshot snapshot = Make("one", memory);
  ASSERT_OK(Store().Push(snapshot, "one"));
  snapshot::WorkingSetList list = {.runs = {}, .recordings = snapshot::kRecordingsToSettle};
  for (uint32_t i = 8; i-- > 0;) list.runs.push_back({.first_frame = i * 512, .frames = 1});
  const snapshot::Id id = ImageOf(shelf["one"])->id();
  snapshot::OfferWorkingSet(shelf["one"].memory, id, memory.size(), list);
  ASSERT_OK(Store().Push(snapshot, "one"));

  std::atomic<int> hot_reads = 0;
  const SnapshotStore counted = Through([&](const std::string& call, const auto&) {
    hot_reads += call.ends_with("-8.hot") ? 1 : 0;
    return absl::OkStatus();
  });
  ASSERT_OK(counted.Pull("one", shelf["pulled"]));
  EXPECT_THAT(hot_reads.load(), AllOf(testing::Ge(1), testing::Le(3)));
  const snapshot::WorkingSetFile pulled(snapshot::WorkingSetPath(shelf["pulled"].memory), id,
                                        memory.size());
  EXPECT_EQ(pulled.list().runs.size(), 8);
  EXPECT_TRUE(Holds("one", memory));
}

TEST_F(StorePush, ANameIsReplacedAndRemovedAtOnceOnTheHostThatDoesIt) {
  for (const int seed : {1, 2}) {
    ASSERT_OK(Store().Push(Make("one", Pages(2_MiB, seed)), "name"));
    EXPECT_TRUE(Must(MemoryOf(Store().Open("name"))) == Pages(2_MiB, seed));
  }
  ASSERT_OK(Store().Remove("name"));
  EXPECT_THAT(Store().Open("name"), FailsAs(Code::kNotFound, "'name' in the map"));
  EXPECT_THAT(Store().Remove("name"), HasCode(Code::kNotFound));
}

TEST_F(StorePush, BadNamesAndUrlsAreRefused) {
  const Snapshot snapshot = Make("one", Pages(2_MiB, 1));
  for (const std::string& name : std::vector<std::string>{
           "", "..", "a/b", "\xe9", "a\n", std::string(store::kMaxNameSize + 1, 'a')}) {
    EXPECT_THAT(Store().Push(snapshot, name), HasCode(Code::kInvalidArgument)) << name;
  }
  EXPECT_OK(Store().Push(snapshot, std::string(store::kMaxNameSize, 'a')));
  for (const char* url : {"gs://bucket", "bucket/a", "s3://", "s3://a@b/c", "s3://a/../b",
                          "file://", "file://srv/guests"}) {
    EXPECT_THAT(OpenObjectStore(url, {.endpoint = "http://127.0.0.1:1"}),
                HasCode(Code::kInvalidArgument))
        << url;
  }
}

}  // namespace
}  // namespace kvmcore
