#include <sys/resource.h>

#include "cache/cache_fixture.h"

namespace kvmcore::cache {
namespace {

struct PageCache : CacheFixture {
  // The names of the snapshots that it holds pages of, the most recently used first.
  std::vector<std::string> Held() const {
    std::vector<std::string> names;
    for (const CachedSnapshot& held : Must(ListCache(scratch.options())).snapshots) {
      if (held.bytes != 0) names.push_back(held.memory_file.parent_path().filename());
    }
    return names;
  }
};

TEST_F(PageCache, EachLinkOfAChainReadsAsTheModelHoweverMuchIsCached) {
  std::string parent;
  for (int link = 0; link < 9; ++link) {
    const std::string name = std::to_string(link);
    const MemoryFormat format = link % 4 == 1 ? MemoryFormat::kRaw : MemoryFormat::kPacked;
    ASSERT_OK(SaveChanges(Scribble(link % 3 == 0 ? 100 : 1000), name, format, parent));
    const auto image = Open(name);
    for (const PlannedWindow& window : image->windows()) {
      ASSERT_OK(image->FillChunk(window, window.offset + random() % 32 * snapshot::kChunkSize));
    }
    PutRubbishInHoles(*image);
    ASSERT_TRUE(Must(ReadInPieces(*image)) == model) << link;
    if (link % 2 == 0) {
      ASSERT_TRUE(Must(ReadInPieces(*Warm(name))) == model) << link;
    }
    parent = name;
  }
}

TEST_F(PageCache, ADiffAddsOnlyTheWindowsThatItChangesMuchOf) {
  SaveNoise("base");
  Warm("base");
  EXPECT_EQ(scratch.held_bytes(), kWholeWindows);

  ASSERT_OK(SaveChanges({Write({8_KiB, 16_KiB}), Write({3_MiB, 256_KiB})}, "small", {}, "base"));
  Warm("small");
  EXPECT_EQ(scratch.held_bytes(), kWholeWindows);

  ASSERT_OK(SaveChanges({Write({2_MiB, 4_KiB}), Write({4_MiB, 2_MiB}, 0)}, "more", {}, "small"));
  EXPECT_TRUE(Must(ReadInPieces(*Warm("more"))) == model);
  EXPECT_EQ(scratch.held_bytes(), kWholeWindows + 2_MiB);
}

TEST_F(PageCache, TheLeastRecentlyUsedGoesAndOneInUseStays) {
  cache_size = 2 * kWholeWindows + 1_MiB;
  for (const char* name : {"a", "b", "c", "d"}) SaveNoise(name);
  Warm("a");
  Warm("b");
  Open("a");
  const auto c = Warm("c");
  EXPECT_THAT(Held(), ElementsAre("c", "a"));

  Warm("b", Room::kIfFree);
  EXPECT_THAT(Held(), ElementsAre("c", "a"));

  const auto a = Open("a");
  const auto d = Warm("d");
  EXPECT_FALSE(d->has_room());
  EXPECT_TRUE(Must(ReadInPieces(*d)) == model);
  EXPECT_THAT(Held(), ElementsAre("a", "c"));
  EXPECT_LE(scratch.allocated_bytes(), cache_size);
}

TEST_F(PageCache, ItKeepsToASizeThatIsLoweredOrTooSmall) {
  SaveNoise("a");
  Warm("a");
  cache_size = 5_MiB;
  EXPECT_TRUE(Must(ReadInPieces(*Warm("a"))) == model);
  EXPECT_EQ(scratch.held_bytes(), 4_MiB);
  EXPECT_LE(scratch.allocated_bytes(), cache_size);
}

TEST_F(PageCache, WindowsThatOnlyAParentWantsTakeNoRoomFromItsChild) {
  SaveNoise("base");
  ASSERT_OK(SaveChanges({Write({0, 4_MiB})}, "diff", {}, "base"));
  {
    const auto base = Open("base");
    for (const PlannedWindow& window : base->windows().first(2))
      ASSERT_OK(base->FillWindow(window));
  }
  Warm("diff");
  EXPECT_EQ(scratch.held_bytes(), kWholeWindows + 4_MiB);
}

TEST_F(PageCache, DroppingSparesWhatIsInUseAndFilesThatAreNotItsOwn) {
  const std::string stranger = scratch.directory.Write("notes.pages", "mine");
  const std::string unfinished = scratch.directory.Write("killed.kvmcore-pages", "");
  for (const char* name : {"a", "b"}) SaveNoise(name);
  Warm("a");
  const auto b = Warm("b");
  ASSERT_OK(DropCache(scratch.options()));
  EXPECT_THAT(Held(), ElementsAre("b"));
  EXPECT_EQ(ReadFile(stranger), "mine");
  EXPECT_FALSE(std::filesystem::exists(unfinished));
}

TEST_F(PageCache, AFileThatHasChangedIsNotTakenForItsOldSelf) {
  SaveNoise("a");
  Warm("a");
  Dawdle();  // A file's times go in ticks.
  FlipByte(shelf["a"].memory, 100);
  EXPECT_THAT(ReadInPieces(*Open("a")), FailsAs(Code::kDataLoss, "chunk"));
  EXPECT_THAT(Held(), IsEmpty());
}

TEST_F(PageCache, APlaceThatWillNotDoIsRefusedByName) {
  EXPECT_THAT(ListCache({.directory = shelf.directory.path()}),
              FailsAs(Code::kFailedPrecondition, "tmpfs"));
  EXPECT_THAT(ListCache({.directory = scratch.directory.Write("file", "")}),
              FailsAs(Code::kInvalidArgument, "directory"));
  EXPECT_THAT(ListCache({.directory = scratch.directory.path() / "no/such"}),
              FailsAs(Code::kNotFound, "no/such"));

  SaveNoise("a");
  Warm("a");
  EXPECT_THAT(CachedImage::Open(scratch.options(0), ImageOf(shelf["a"]), Room::kByEvicting),
              FailsAs(Code::kFailedPrecondition, "size 0"));
  rlimit limit = {1_MiB, RLIM_INFINITY};
  MustSucceed(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
  const auto too_large = CachedImage::Open(scratch.options(), ImageOf(shelf["a"]), Room::kIfFree);
  EXPECT_THAT(Held(), ElementsAre("a"));
  limit.rlim_cur = RLIM_INFINITY;
  MustSucceed(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
  EXPECT_THAT(too_large, FailsAs(Code::kResourceExhausted, "ulimit"));
}

TEST_F(PageCache, ASnapshotWithDataInTooManyWindowsIsRefused) {
  struct Ones final : Image {
    uint64_t size() const override { return 1_TiB; }
    absl::Status ReadWindow(Window& window) const override {
      std::memset(window.buffer, 1, kFrameSize);
      return absl::OkStatus();
    }
  };
  const auto open = [&](size_t windows) {
    std::vector<Extent> frames(windows);
    for (size_t i = 0; i < windows; ++i) frames[i] = {i * kWindowSize, kFrameSize};
    const auto draft = Must(snapshot::Draft::Begin(shelf["a"], {.size = 1_TiB}));
    Must(snapshot::Copy(Ones(), frames, draft->memory()));
    Must(draft->Commit({.id = Must(snapshot::NewId()), .contents = "the state"}));
    return CachedImage::Open(scratch.options(), ImageOf(shelf["a"]), Room::kIfFree);
  };
  EXPECT_OK(open(16'384));
  EXPECT_THAT(open(16'385), FailsAs(Code::kOutOfRange, "32 GiB"));
}

}  // namespace
}  // namespace kvmcore::cache
