// The two decisions of a migration's source, against models of a guest and of a link.
#include "migration/convergence.h"

#include <random>

#include "migration/compression_choice.h"
#include "support/testing.h"

namespace kvmcore::migration {
namespace {

using Seconds = Convergence::Seconds;
using Step = Convergence::Step;

// Rates are in bytes a second.
struct ModelledMove {
  Step Run(Convergence& convergence) {
    double left = memory;
    Step step = Step::kRound;
    while ((step = convergence.Next(static_cast<uint64_t>(left), 0)) == Step::kRound) {
      ++rounds;
      const Seconds time(left / link_rate);
      convergence.NoteRound(static_cast<uint64_t>(left), time);
      left = std::min(busy, time.count() * write_rate * convergence.cpu_percent() / 100);
    }
    pause = Seconds(convergence.defers_memory() ? 0 : left / link_rate);
    return step;
  }

  double memory = 1e9;
  double busy = 1e8;
  double write_rate = 1e9;
  double link_rate = 1e8;
  int rounds = 0;
  Seconds pause = {};
};

TEST(Convergence, AGuestThatWritesSlowlyIsHardlyHeldAndNotSlowed) {
  Convergence convergence(Seconds(0.3), /*may_post_copy=*/true);
  ModelledMove move = {.write_rate = 1e7};
  EXPECT_EQ(move.Run(convergence), Step::kHandOver);
  EXPECT_LT(move.pause.count(), 0.001);
  EXPECT_EQ(convergence.cpu_percent(), 100);
  EXPECT_FALSE(convergence.defers_memory());
}

TEST(Convergence, OneThatOutrunsTheLinkIsSlowedOrLeavesItsMemoryBehind) {
  Convergence slowing(Seconds(0.3), /*may_post_copy=*/false);
  EXPECT_EQ(ModelledMove().Run(slowing), Step::kHandOver);
  EXPECT_EQ(slowing.cpu_percent(), 6);

  Convergence deferring(Seconds(0.3), /*may_post_copy=*/true);
  EXPECT_EQ(ModelledMove().Run(deferring), Step::kHandOver);
  EXPECT_EQ(deferring.cpu_percent(), 100);
  EXPECT_TRUE(deferring.defers_memory());
}

TEST(Convergence, DisksGoAheadEvenOfAPostCopyAtOnce) {
  Convergence convergence(Seconds(0), /*may_post_copy=*/true);
  EXPECT_EQ(convergence.Next(1_GiB, 0), Step::kHandOver);
  EXPECT_EQ(convergence.Next(1_GiB, 1_GiB), Step::kRound);
}

TEST(Convergence, EveryMoveEndsAndNoneIsHeldForLongerThanItMay) {
  std::mt19937 random(1);
  const auto between = [&](double least_power, double most_power) {
    return std::pow(10, std::uniform_real_distribution(least_power, most_power)(random));
  };
  int given_up = 0;
  for (int i = 0; i < 10'000; ++i) {
    const Seconds max_pause(between(-3, 0));
    Convergence convergence(max_pause, /*may_post_copy=*/i % 2 == 0);
    ModelledMove move = {
        .busy = between(4, 9), .write_rate = between(5, 11), .link_rate = between(6, 10)};
    if (move.Run(convergence) == Step::kGiveUp) {
      ++given_up;
      ASSERT_GT(move.write_rate / 100, move.link_rate * 0.79);
    } else {
      ASSERT_LE(move.pause.count(), max_pause.count() * 1.001);
    }
    ASSERT_LT(move.rounds, 100);
  }
  EXPECT_GT(given_up, 0);
}

// Of a thousand windows, with a compressor that does 500 MB a second.
int WindowsCompressed(double link_rate, double size_ratio,
                      CompressionChoice choice = CompressionChoice(/*threads=*/1)) {
  int compressed = 0;
  for (int i = 0; i < 1000; ++i) {
    double sent = 2_MiB;
    const bool compresses = choice.ShouldCompress();
    if (compresses || choice.ShouldSample()) {
      choice.NoteCompressed(2_MiB, static_cast<uint64_t>(sent * size_ratio), Seconds(sent / 5e8));
    }
    if (compresses) {
      ++compressed;
      sent *= size_ratio;
    }
    choice.NoteSent(static_cast<uint64_t>(sent), Seconds(sent / link_rate));
  }
  return compressed;
}

TEST(CompressionChoice, CompressesOnlyWhatShrinksOnALinkThatIsSlow) {
  EXPECT_GT(WindowsCompressed(1.25e8, 0.5), 990);
  EXPECT_EQ(WindowsCompressed(3e9, 0.5), 0);
  EXPECT_EQ(WindowsCompressed(1.25e8, 1), 0);
}

TEST(CompressionChoice, CountsOnOneThreadCompressingWhileAnotherSends) {
  EXPECT_EQ(WindowsCompressed(6e8, 0.5, CompressionChoice(/*threads=*/1)), 0);
  EXPECT_GT(WindowsCompressed(6e8, 0.5, CompressionChoice(/*threads=*/2)), 990);
}

TEST(CompressionChoice, GetsOverAFirstSampleThatWasSlow) {
  CompressionChoice choice(/*threads=*/1);
  choice.NoteCompressed(64_KiB, 32_KiB, Seconds(2e-3));
  EXPECT_GT(WindowsCompressed(1.25e8, 0.5, choice), 900);
}

}  // namespace
}  // namespace kvmcore::migration
