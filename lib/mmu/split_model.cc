#include <bit>
#include <chrono>

#include "mmu/stage2/trial.h"

namespace kvmcore {
namespace stage2 {
namespace {

absl::StatusOr<Geometry> GeometryOf(const SplitScenario& scenario) {
  if (scenario.granule != 4_KiB && scenario.granule != 16_KiB && scenario.granule != 64_KiB) {
    return InvalidArgument("a granule is 4, 16 or 64 KiB, not {}", FormatSize(scenario.granule));
  }
  if (scenario.address_bits != 40 && scenario.address_bits != 48) {
    return InvalidArgument("addresses have 40 or 48 bits, not {}", scenario.address_bits);
  }
  if (scenario.memory == 0 || scenario.memory > 1_TiB) {
    return InvalidArgument("the model takes up to 1 TiB of memory, not {} bytes", scenario.memory);
  }
  if (scenario.backing == Backing::kLevel1Blocks && scenario.granule != 4_KiB) {
    return InvalidArgument("only a 4 KiB granule has 1 GiB blocks");
  }
  return Geometry{std::countr_zero(scenario.granule), scenario.address_bits};
}

// The tables below the root that map `size` bytes from zero with pages.
uint64_t TablesFor(const Geometry& geometry, uint64_t size) {
  uint64_t tables = 0;
  for (int level = geometry.root_level(); level < kLastLevel; ++level)
    tables += DivideUp(size, geometry.SpanAt(level));
  return tables;
}

}  // namespace

absl::StatusOr<Trial> RunTrial(const SplitScenario& scenario, SplitWalk walk) {
  ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(scenario));
  const uint64_t size = AlignUp(scenario.memory, scenario.granule);
  Table table(geometry);
  RETURN_IF_ERROR(table.cache().Fill(TablesFor(geometry, size)));
  RETURN_IF_ERROR(
      table.Map({GuestAddress(0), size}, 0, kRam, kLastLevel - static_cast<int>(scenario.backing)));
  const uint64_t bytes_before = table.bytes();
  const uint64_t entries_before = table.entries_read();

  const uint64_t piece = scenario.as_log_is_cleared ? 64 * scenario.granule : size;
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t done = 0; done < size; done += piece) {
    const GuestRange range = {GuestAddress(done), std::min(piece, size - done)};
    table.WriteProtect(range);  // First, as in KVM, so that a block's pages inherit it.
    RETURN_IF_ERROR(table.Split(range, walk));
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return Trial{bytes_before, table.bytes(), {table.entries_read() - entries_before, taken.count()}};
}

}  // namespace stage2

absl::StatusOr<SplitReport> ModelSplit(const SplitScenario& scenario) {
  ASSIGN_OR_RETURN(const stage2::Trial plain, RunTrial(scenario, stage2::SplitWalk::kEveryLevel));
  ASSIGN_OR_RETURN(const stage2::Trial skipping,
                   RunTrial(scenario, stage2::SplitWalk::kSkipLevels));
  return SplitReport{.table_bytes_before = plain.table_bytes_before,
                     .table_bytes_after = plain.table_bytes_after,
                     .every_level = plain.cost,
                     .skipping_levels = skipping.cost};
}

}  // namespace kvmcore
