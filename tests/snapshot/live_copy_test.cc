// Rounds of copying into a memory file, against a writer that is never outrun.
#include "snapshot/live_copy.h"

#include <random>

#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore::snapshot {
namespace {

// Each time that it is asked for its changes, it has made some more.
class RestlessImage final : public LiveImage {
 public:
  static constexpr uint64_t kFrames = 1100;

  explicit RestlessImage(size_t frames_in_a_round) : frames_in_a_round_(frames_in_a_round) {}

  uint64_t size() const override { return kFrames * kFrameSize; }
  absl::Status ReadWindow(Window& window) const override {
    return window.ForEachRun(window.frames, [&](uint64_t offset, std::span<std::byte> run) {
      std::ranges::copy(std::span(bytes).subspan(offset, run.size()), run.begin());
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<Extent>> TakeChanges() override {
    ++rounds;
    std::vector<Extent> changes;
    for (size_t i = 0; i < frames_in_a_round_; ++i) {
      const Extent frame = {.offset = random_() % kFrames * kFrameSize, .size = kFrameSize};
      const uint64_t kind = random_() % 3;  // Zeros, a byte that repeats, or noise.
      const auto repeated = static_cast<std::byte>(kind == 0 ? 0 : random_());
      for (std::byte& byte : std::span(bytes).subspan(frame.offset, frame.size)) {
        byte = kind == 2 ? static_cast<std::byte>(random_()) : repeated;
      }
      changes.push_back(frame);
    }
    return Coalesce(std::move(changes));
  }

  std::vector<std::byte> bytes = std::vector<std::byte>(size(), std::byte{1});
  int rounds = 0;

 private:
  const size_t frames_in_a_round_;
  std::minstd_rand random_{1};
};

void ExpectLastInstantIn(const MemoryPlan& plan, size_t frames_in_a_round, uint64_t room) {
  const SnapshotShelf shelf;
  RestlessImage image(frames_in_a_round);
  const auto draft = Must(Draft::Begin(shelf["copy"], plan));
  LiveCopy copy({});
  copy.Add(image, {{0, image.size()}}, draft->memory());
  ASSERT_OK(copy.CatchUp(/*few_enough=*/0));
  ASSERT_OK(copy.TakeTheRest(room));
  const std::vector<std::byte> expected = image.bytes;
  ASSERT_OK(image.TakeChanges());  // The writer goes on.
  ASSERT_OK(copy.Finish());
  ASSERT_OK(draft->Commit({.id = {}, .contents = ""}));
  EXPECT_LE(image.rounds, 5);

  const auto saved = ImageOf(shelf["copy"]);
  EXPECT_OK(saved->Verify({}));
  std::vector<std::byte> held(image.size());
  ASSERT_OK(saved->Read(0, held));
  EXPECT_TRUE(held == expected);
  if (plan.diff) {
    EXPECT_EQ(TotalSize(saved->HeldExtents()), image.size());
  }
}

TEST(LiveCopy, EndsSoonWithTheBytesOfItsLastInstant) {
  for (const MemoryFormat format : {MemoryFormat::kPacked, MemoryFormat::kRaw}) {
    for (const bool diff : {false, true}) {
      const MemoryPlan plan = {
          .format = format, .size = RestlessImage::kFrames * kFrameSize, .diff = diff};
      ExpectLastInstantIn(plan, /*frames_in_a_round=*/100, /*room=*/8_MiB);
      ExpectLastInstantIn(plan, /*frames_in_a_round=*/3000, /*room=*/1_MiB);
    }
  }
}

}  // namespace
}  // namespace kvmcore::snapshot
