#include "base/bits.h"
#include "support/model_memory.h"
#include "support/testing.h"

namespace kvmcore::snapshot {
namespace {

namespace fs = std::filesystem;
using enum MemoryFormat;

struct SavedFiles : testing::Test, ModelMemory {
  static constexpr uint64_t kSize = 4_MiB + 20_KiB;

  SavedFiles() : ModelMemory(kSize) {}

  absl::Status Save(const std::string& name, MemoryFormat format, const std::string& parent = "") {
    return SaveChanges(Scribble(), name, format, parent);
  }

  absl::StatusOr<std::vector<uint64_t>> Load(const std::string& name) {
    ASSIGN_OR_RETURN(const State state, ReadState(shelf[name].state));
    ASSIGN_OR_RETURN(const auto image, MemoryImage::Open(shelf[name].memory, state.id));
    RETURN_IF_ERROR(image->Verify({}));
    return ReadInPieces(*image);
  }
};

TEST_F(SavedFiles, AChainOfBothFormatsReadsAsTheModel) {
  std::string parent;
  for (int link = 0; link < 8; ++link) {
    const std::string name = fmt::format("deep/{}", link);
    ASSERT_OK(Save(name, link % 3 == 1 ? kRaw : kPacked, parent));
    ASSERT_TRUE(Must(Load(name)) == model) << link;
    parent = name;
  }
  fs::rename(shelf.directory.path() / "deep", shelf.directory.path() / "moved");
  EXPECT_TRUE(Must(Load("moved/7")) == model);
  EXPECT_THAT(Save("moved/2", kPacked, "moved/7"), FailsAs(Code::kFailedPrecondition, "diff"));
  fs::remove(shelf["moved/3"].memory);
  EXPECT_THAT(Load("moved/7"), FailsAs(Code::kNotFound, "parent"));
  ASSERT_OK(Save("moved/3", kPacked));
  EXPECT_THAT(Load("moved/7"), FailsAs(Code::kInvalidArgument, "snapshot"));
}

TEST_F(SavedFiles, ARawFileIsASparseImage) {
  ASSERT_OK(Save("a", kRaw));
  EXPECT_EQ(std::memcmp(ReadFile(shelf["a"].memory).data(), model.data(), kSize), 0);
  EXPECT_LT(AllocatedBytes(shelf["a"].memory), kSize / 4);
  const uint64_t hole =
      (std::search_n(model.begin(), model.end(), 1024, 0) - model.begin() + 512) * 8;
  FlipByte(shelf["a"].memory, hole);
  EXPECT_THAT(Load("a"), FailsAs(Code::kDataLoss, "hole"));
  FlipByte(shelf["a"].memory, hole);
  FlipByte(shelf["a"].memory, (std::ranges::find_if(model, std::identity()) - model.begin()) * 8);
  EXPECT_THAT(Load("a"), FailsAs(Code::kDataLoss, "chunk"));
}

TEST_F(SavedFiles, NoDamageOrTruncationGoesUnnoticed) {
  ASSERT_OK(Save("a", kPacked));
  for (const fs::path& path : {shelf["a"].state, shelf["a"].memory}) {
    const uint64_t size = file_size(path);
    for (uint64_t back = 1; back <= size; back += 1 + back / 16) {
      FlipByte(path, size - back);
      EXPECT_THAT(Load("a"), FailsWith(path.native())) << back;
      FlipByte(path, size - back);
    }
    const std::string whole = ReadFile(path);
    for (const uint64_t cut : {size - 1, size / 2, uint64_t{7}}) {
      fs::resize_file(path, cut);
      EXPECT_THAT(Load("a"), FailsWith("truncated"));
    }
    shelf.directory.Write("a" / path.filename(), whole);
  }
  FlipByte(shelf["a"].state, offsetof(Label, version));
  EXPECT_THAT(Load("a"), FailsWith("format version 18"));
}

TEST_F(SavedFiles, AFailureOrAKillLeavesOneSnapshotWhole) {
  ASSERT_OK(Save("a", kPacked));
  const std::vector<uint64_t> first = model;
  failure = absl::InternalError("no room");
  EXPECT_THAT(Save("a", kRaw), FailsWith("no room"));
  EXPECT_EQ(std::distance(fs::directory_iterator(shelf["a"].state.parent_path()), {}), 2);

  // The steps of replacing it, by hand.
  failure = absl::OkStatus();
  ASSERT_OK(Save("b", kRaw));
  fs::rename(shelf["b"].memory, InterimPath(shelf["a"].memory, ImageOf(shelf["b"])->id()));
  EXPECT_TRUE(Must(Load("a")) == first);
  fs::rename(shelf["b"].state, shelf["a"].state);
  EXPECT_TRUE(Must(Load("a")) == model);

  // A save that was killed before its state counted.
  ASSERT_OK(Save("c", kRaw));
  fs::rename(shelf["c"].memory, InterimPath(shelf["a"].memory, ImageOf(shelf["c"])->id()));
  fs::rename(shelf["c"].state, PartialFile::PathFor(shelf["a"].state));
  model = Must(Load("a"));
  const std::vector<uint64_t> second = model;
  failure = absl::InternalError("no room");
  EXPECT_THAT(Save("a", kRaw), FailsWith("no room"));
  EXPECT_EQ(std::distance(fs::directory_iterator(shelf["a"].state.parent_path()), {}), 2);
  EXPECT_TRUE(Must(Load("a")) == second);

  const auto other_writer = Must(PartialFile::Create(shelf["a"].state));
  EXPECT_THAT(Save("a", kPacked), FailsAs(Code::kAlreadyExists));
  EXPECT_THAT(PartialFile::Create(shelf.directory.path()),
              FailsAs(Code::kInvalidArgument, "regular file"));
}

TEST_F(SavedFiles, ASaveRemovesNoNeighbourThatIsNotItsOwn) {
  ASSERT_OK(Save("a", kPacked));
  const fs::path copy = FormerInterimPath(shelf["a"].memory, ImageOf(shelf["a"])->id());
  fs::copy_file(shelf["a"].memory, copy);
  const std::string stranger = shelf.directory.Write("a/memory." + std::string(32, 'a'), "mine");
  ASSERT_OK(Save("a", kPacked));
  EXPECT_TRUE(exists(copy));
  EXPECT_EQ(ReadFile(stranger), "mine");
}

TEST_F(SavedFiles, WhatAKillLeftUnderTheFormerInterimNameStillOpens) {
  ASSERT_OK(Save("a", kPacked));
  ASSERT_OK(Save("b", kPacked));
  fs::rename(shelf["b"].memory, FormerInterimPath(shelf["a"].memory, ImageOf(shelf["b"])->id()));
  fs::rename(shelf["b"].state, shelf["a"].state);
  EXPECT_TRUE(Must(Load("a")) == model);
}

}  // namespace
}  // namespace kvmcore::snapshot
