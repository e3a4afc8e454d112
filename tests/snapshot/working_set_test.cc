#include "snapshot/working_set.h"

#include "base/bits.h"
#include "support/model_memory.h"
#include "support/testing.h"

namespace kvmcore::snapshot {
namespace {

struct WorkingSets : testing::Test, ModelMemory {
  WorkingSets() : ModelMemory(4_MiB) { Must(SaveChanges({}, "a")); }

  // Plays a restore whose guest needs these frames.
  void Record(std::initializer_list<uint64_t> frames, bool whole_time = true) const {
    WorkingSet set(*ImageOf(shelf["a"]), spare);
    ASSERT_TRUE(set.BeginRecording());
    set.CountRecording();
    for (const uint64_t frame : frames) set.Note({frame * kFrameSize, kFrameSize});
    set.EndRecording(whole_time);
  }

  std::vector<uint64_t> Listed() const {
    std::vector<uint64_t> frames;
    for (const ListedRun& run : WorkingSet(*ImageOf(shelf["a"]), spare).SureRuns()) {
      for (uint64_t i = 0; i < run.frames; ++i) frames.push_back(run.first_frame + i);
    }
    return frames;
  }

  bool IsSettled() const { return WorkingSet(*ImageOf(shelf["a"]), spare).is_settled(); }

  const std::filesystem::path path = WorkingSetPath(shelf["a"].memory);
  const std::filesystem::path spare = shelf.directory.path() / "spare";
};

TEST_F(WorkingSets, ASettledOneTakesAPageThatTwoRestoresHaveMissed) {
  Record({700, 3, 700, 5});
  EXPECT_THAT(Listed(), ElementsAre(700, 3, 5));
  Record({3, 9, 9, 11});
  EXPECT_THAT(Listed(), ElementsAre(700, 3, 5));
  Record({11, 12});
  EXPECT_THAT(Listed(), ElementsAre(700, 3, 5, 11));
  EXPECT_LT(file_size(path), 200);
}

TEST_F(WorkingSets, ShortRestoresAddToItAndTheFourthSettlesIt) {
  for (uint64_t frame = 1; frame <= 5; ++frame) {
    EXPECT_EQ(IsSettled(), frame == 5);
    Record({frame}, /*whole_time=*/false);
  }
  EXPECT_THAT(Listed(), ElementsAre(1, 2, 3, 4));
}

TEST_F(WorkingSets, OneRestoreAtATimeRecords) {
  WorkingSet first(*ImageOf(shelf["a"]), spare);
  EXPECT_TRUE(first.BeginRecording());
  EXPECT_FALSE(WorkingSet(*ImageOf(shelf["a"]), spare).BeginRecording());
}

TEST_F(WorkingSets, OneThatCannotBeWrittenGoesOnInTheSparePlace) {
  Record({1});
  // Root may write in any directory, but we write through no link.
  rename(path, shelf.directory.path() / "elsewhere");
  create_symlink(shelf.directory.path() / "elsewhere", path);
  const std::string before = ReadFile(path);
  Record({2});
  Record({2});
  EXPECT_THAT(Listed(), ElementsAre(1, 2));
  EXPECT_EQ(ReadFile(path), before);
}

TEST_F(WorkingSets, WhatIsDamagedIsRecordedAfresh) {
  Record({1}, /*whole_time=*/false);
  Record({2});
  FlipByte(path, file_size(path) - 8);
  EXPECT_THAT(Listed(), ElementsAre(1));
  Record({3});
  EXPECT_THAT(Listed(), ElementsAre(1, 3));
}

TEST_F(WorkingSets, OneOfVersion1BecomesAList) {
  const Label label = {
      .magic = kWorkingSetMagic, .version = 1, .detail = 1, .id = ImageOf(shelf["a"])->id()};
  const std::string batch = StringOf<uint32_t>(1) + StringOf<uint32_t>(8_KiB) +
                            StringOf<uint64_t>(0) + StringOf(Extent{20_KiB, 8_KiB}) +
                            std::string(8_KiB, 'x');
  shelf.directory.Write("a/memory.working-set", StringOf(label) + batch);
  EXPECT_THAT(Listed(), ElementsAre(5, 6));
  Record({});
  EXPECT_THAT(Listed(), ElementsAre(5, 6));
  EXPECT_TRUE(IsSettled());
  EXPECT_LT(file_size(path), 100);
}

}  // namespace
}  // namespace kvmcore::snapshot
