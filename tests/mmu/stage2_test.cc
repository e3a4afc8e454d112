#include <random>

#include "kvmcore/mmu/split_model.h"
#include "mmu/stage2/table.h"
#include "support/files.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore::stage2 {
namespace {

// Every valid leaf.
std::vector<std::pair<uint64_t, Descriptor>> Leaves(Table& table, GuestRange range) {
  std::vector<std::pair<uint64_t, Descriptor>> leaves;
  table.Walk(range, {kLeaf}, [&](const Visit& visit) {
    if (visit.entry & kValid) leaves.emplace_back(visit.range.start.value(), visit.entry);
    return Verdict::kContinue;
  });
  return leaves;
}

// Gives `operation` one table page at a time until it is done.
template <typename Operation>
void Persist(Table& table, const Operation& operation) {
  while (!operation().ok()) Must(table.cache().Fill(1));
}

struct Stage2 : testing::TestWithParam<std::tuple<int, int>> {
  struct Change {
    GuestRange range;
    std::optional<uint64_t> output;  // Nothing for an unmapping.
    Descriptor attributes;
  };

  // Begins and ends on pages or on blocks.
  GuestRange RandomRange() {
    const uint64_t unit = geometry.SpanAt(random() % 2 == 0 ? 2 : 3);
    const uint64_t first = random() % (area.size / unit);
    return {area.start + first * unit, (1 + random() % (area.size / unit - first)) * unit};
  }

  void ExpectAsModelled(Table& table, const std::vector<Change>& changes) {
    for (int probe = 0; probe < 20; ++probe) {
      const GuestAddress address = area.start + random() % area.size;
      const auto last =
          std::ranges::find_if(changes.rbegin(), changes.rend(),
                               [&](const Change& c) { return c.range.Contains(address); });
      const std::optional<uint64_t> output = last == changes.rend() ? std::nullopt : last->output;
      const std::optional<Translation> found = table.Translate(address);
      ASSERT_EQ(found.has_value(), output.has_value());
      if (!found || !output) continue;
      EXPECT_EQ(found->output, *output + (address - last->range.start));
      EXPECT_EQ(found->attributes, last->attributes);
    }
  }

  const Geometry geometry = {std::get<0>(GetParam()), std::get<1>(GetParam())};
  // The last four blocks of the address space.
  const GuestRange area = {
      GuestAddress(uint64_t{1} << geometry.address_bits) - 4 * geometry.SpanAt(2),
      4 * geometry.SpanAt(2)};
  std::mt19937_64 random{1};
};

TEST_P(Stage2, SplittingChangesNoTranslationAndSkippingNoTable) {
  std::array tables = {Table(geometry), Table(geometry)};
  std::vector<Change> changes;
  for (int round = 0; round < 60; ++round) {
    const GuestRange range = RandomRange();
    const uint64_t output = (range.start - area.start) + geometry.SpanAt(random() % 4 == 0 ? 3 : 2);
    changes.push_back({range, round % 3 == 0 ? std::nullopt : std::optional(output),
                       kRam | (random() & kExecuteNever)});
    const GuestRange split = RandomRange();
    for (size_t i = 0; i < tables.size(); ++i) {
      Table& table = tables[i];
      Persist(table, [&] {
        return changes.back().output ? table.Map(range, output, changes.back().attributes, 0)
                                     : table.Unmap(range);
      });
      Persist(table, [&] {
        ExpectAsModelled(table, changes);  // Also after each time that it ran out.
        return table.Split(split, i == 0 ? SplitWalk::kEveryLevel : SplitWalk::kSkipLevels);
      });
      ExpectAsModelled(table, changes);
    }
    ASSERT_TRUE(Leaves(tables[0], area) == Leaves(tables[1], area));
    ASSERT_TRUE(std::ranges::all_of(Leaves(tables[1], split), [](const auto& leaf) {
      return (leaf.second & kTableOrPage) != 0;
    }));
  }
  ASSERT_OK(tables[0].Unmap(area));
  EXPECT_EQ(tables[0].cache().taken(), 0);
}

INSTANTIATE_TEST_SUITE_P(Shapes, Stage2,
                         testing::Combine(testing::Values(12, 14, 16), testing::Values(40, 48)));

TEST(Stage2Format, HasArmsLevelsAndDescriptors) {
  const auto root = [](int shift, int bits) {
    return std::pair(Geometry{shift, bits}.root_level(), Geometry{shift, bits}.root_entries());
  };
  EXPECT_THAT(root(12, 40), testing::Pair(1, 1024));
  EXPECT_THAT(root(12, 48), testing::Pair(0, 512));
  EXPECT_THAT(root(14, 40), testing::Pair(2, 32768));
  EXPECT_THAT(root(14, 48), testing::Pair(1, 4096));
  EXPECT_THAT(root(16, 40), testing::Pair(2, 2048));
  EXPECT_THAT(root(16, 48), testing::Pair(1, 64));

  for (const SplitWalk walk :
       {SplitWalk::kEveryLevel, SplitWalk::kSkipLevels, SplitWalk::kSkipChildren}) {
    Table table({12, 40});
    const GuestRange block = {GuestAddress(0), 1_GiB};
    ASSERT_OK(table.Map(block, 1_GiB, kRam, 0));
    EXPECT_THAT(Leaves(table, block), ElementsAre(testing::Pair(0, 0x4000'07fd)));
    table.WriteProtect(block);
    ASSERT_OK(table.cache().Fill(300));
    EXPECT_THAT(table.Split(block, walk), FailsAs(Code::kResourceExhausted));
    EXPECT_EQ(table.Translate(block.end() - 1), (Translation{2_GiB - 1, kRam & ~kWritable, 2}));
    ASSERT_OK(table.cache().Fill(213));
    ASSERT_OK(table.Split(block, walk));
    EXPECT_THAT(Leaves(table, {block.end() - 4_KiB, 4_KiB}),
                ElementsAre(testing::Pair(1_GiB - 4_KiB, 0x7fff'f77f)));
  }
}

// As when the log is cleared: each piece is write-protected and then split.
TEST(Stage2Pieces, ChangeOnlyTheirOwnPartOfA1GiBBlock) {
  Table table({12, 48});
  Persist(table, [&] { return table.Map({GuestAddress(0), 2_GiB}, 4_GiB, kRam, 0); });
  const GuestRange piece = {GuestAddress(6_MiB), 256_KiB};
  Persist(table, [&] { return table.Split(piece, SplitWalk::kSkipLevels); });
  table.WriteProtect({piece.start + 4_KiB, 8_KiB});
  Persist(table, [&] { return table.Unmap({GuestAddress(1_GiB + 4_KiB), 4_KiB}); });

  const auto expect = [&](uint64_t address, Descriptor attributes, int level) {
    EXPECT_EQ(table.Translate(GuestAddress(address)),
              (Translation{4_GiB + address, attributes, level}))
        << address;
  };
  expect(6_MiB - 1, kRam, 2);
  expect(6_MiB + 4_KiB - 1, kRam, 3);
  expect(6_MiB + 4_KiB, kRam & ~kWritable, 3);
  expect(6_MiB + 12_KiB - 1, kRam & ~kWritable, 3);
  expect(6_MiB + 12_KiB, kRam, 3);
  expect(1_GiB, kRam, 3);
  EXPECT_FALSE(table.Translate(GuestAddress(1_GiB + 4_KiB)));
  expect(1_GiB + 8_KiB, kRam, 3);
  expect(2_GiB - 1, kRam, 2);
}

TEST(Stage2Walker, SkipsAnyChoiceOfLevels) {
  Table table({12, 48});
  const GuestRange page = {GuestAddress(0), 4_KiB};
  Persist(table, [&] { return table.Map(page, 0, kRam, 0); });
  const auto trace = [&](uint8_t skipped) {
    std::string visits;
    const uint64_t before = table.entries_read();
    table.Walk(page, {kLeaf | kTablePre | kTablePost, skipped}, [&](const Visit& visit) {
      visits += fmt::format("{}{} ", " L( )"[visit.kind], visit.level);
      return Verdict::kContinue;
    });
    return visits + std::to_string(table.entries_read() - before);
  };
  EXPECT_EQ(trace(0), "(0 (1 (2 L3 )2 )1 )0 4");
  EXPECT_EQ(trace(SkipLevel(0) | SkipLevel(2)), "(1 L3 )1 4");
  EXPECT_EQ(trace(SkipLevel(2) | SkipLevel(3)), "(0 (1 )1 )0 2");
  EXPECT_EQ(trace(0xf), "0");
}

TEST(SplitModel, CountsEntriesAndTableMemory) {
  const SplitReport report = Must(ModelSplit({.memory = 1_GiB}));
  EXPECT_EQ(report.table_bytes_before, 3 * 4_KiB);
  EXPECT_EQ(report.table_bytes_after, 515 * 4_KiB);
  EXPECT_EQ(report.skipping_levels.entries_visited, 2 * 514);
  EXPECT_EQ(report.every_level.entries_visited, 2 * 514 + 262'144);
  EXPECT_OK(ModelSplit(
      {.memory = 1_GiB + 1, .backing = Backing::kLevel1Blocks, .as_log_is_cleared = true}));
  EXPECT_THAT(ModelSplit({.granule = 8_KiB}), FailsWith("4, 16 or 64 KiB"));
  EXPECT_THAT(ModelSplit({.memory = 2_TiB}), FailsWith("up to 1 TiB"));
}

TEST(SplitModel, IsBehindVmmSimSplit) {
  EXPECT_THAT(Execute({VmmPath(), "sim", "split", "--memory", "1G", "--backing", "THP"}).out,
              AllOf(HasSubstr("Modelled"), HasSubstr("1028 entries visited")));
  EXPECT_THAT(
      Execute({VmmPath(), "sim", "split", "--memory", "512M", "--granule", "64k", "--json"}).out,
      HasSubstr("\"entries_visited\": 4,"));
  const Outcome refused =
      Execute({VmmPath(), "sim", "split", "--granule", "16K", "--backing", "1g"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.err, "vmm: only a 4 KiB granule has 1 GiB blocks\n");
}

}  // namespace
}  // namespace kvmcore::stage2
