// The shadow MMU against a direct walk of the guest's tables.
#include "mmu/random_tables.h"
#include "mmu/shadow/cpu.h"
#include "mmu/shadow/guest_walk.h"
#include "support/testing.h"

namespace kvmcore::shadow {
namespace {

// Worked out afresh from the SDM's section 4.6.1, with none of the model's own helpers.
bool Allows(const GuestWalk& walk, Intent intent) {
  return std::ranges::none_of(
      std::span(walk.steps).subspan(walk.leaf_level), [&](const auto& step) {
        return (intent.write && !(step.entry & 2)) || (intent.user && !(step.entry & 4)) ||
               (intent.execute && step.entry >> 63);
      });
}

void CheckAccess(GuestMemory& memory, RandomTables& tables, Cpu& cpu) {
  const VirtualAddress address = tables.Address();
  const bool write = tables.OneIn(8);
  const Intent intent = {write, tables.OneIn(2), !write && tables.OneIn(4)};
  const auto direct = WalkGuest(memory.View(), k64Bit, cpu.cr3(), address);
  const auto target = cpu.Access(address, intent);
  if (!direct || !Allows(*direct, intent) || direct->target >= kvmcore::Page(1024)) {
    ASSERT_FALSE(target);
    return;
  }
  ASSERT_EQ(target, direct->target);
  for (int level = direct->leaf_level; level <= kMaxLevels; ++level) {
    ASSERT_TRUE(Peek(memory, direct->steps[level].where) & kAccessed);
  }
  const GuestWalk::Step leaf = direct->steps[direct->leaf_level];
  ASSERT_EQ(Peek(memory, leaf.where) & kDirty, write ? kDirty : leaf.entry & kDirty);
  if (write) Poke(memory, direct->target, tables.Entry());
}

void SwitchSometimes(RandomTables& tables, Cpu& cpu, bool surely, bool has_globals) {
  while (tables.OneIn(20) || surely) {
    const Gfn root(tables.Frame().value() % 6);
    cpu.LoadCr3(root);
    ASSERT_EQ(cpu.cr3(), root);
    if (has_globals) cpu.tlb().FlushAll();  // Its roots disagree about them.
    if (tables.OneIn(2)) break;
  }
}

// The guest never invalidates an address: write-protection alone has to keep the shadows right.
TEST(ShadowMmu, TranslatesAsTheGuestsTablesDo) {
  Cr3Counts total;
  for (uint32_t seed = 0; seed < 64; ++seed) {
    SCOPED_TRACE(seed);
    const Cr3Scenario scenario = {.mode = static_cast<ShadowMode>(seed % 4),
                                  .entries = 1 + seed % 5,
                                  .replacement = static_cast<Replacement>(seed / 4 % 2),
                                  .shadow_pages = seed / 8 % 2 == 0 ? 13U : 200U,
                                  .tlb_survives_exits = seed / 16 % 2 == 0};
    const bool has_globals = seed >= 32;
    GuestMemory memory;
    RandomTables tables(memory, seed, has_globals ? 0 : kGlobal);
    Pool pool(scenario.shadow_pages, {});
    std::deque<Cpu> cpus;
    for (const uint64_t frame : {100, 101}) {
      Poke(memory, kvmcore::Page(frame), cr3_page::kVersion);
      cpus.emplace_back(memory, pool, scenario, Fixes{}, Gfn(0))
          .ShareCr3Page(kvmcore::Page(frame), {});
    }
    for (int step = 0; step < 6000 && !HasFailure(); ++step) {
      Cpu& cpu = cpus[tables.OneIn(4) ? 1 : 0];
      SwitchSometimes(tables, cpu, step % 500 < 8, has_globals);
      CheckAccess(memory, tables, cpu);
      ASSERT_LE(pool.used(), scenario.shadow_pages);
    }
    if (scenario.mode == ShadowMode::kCr3Cache) total += cpus[0].counts();
  }
  EXPECT_THAT((std::array{total.hits, total.shadow_faults, total.accessed_dirty_faults,
                          total.table_writes, total.guest_faults, total.pages_recycled}),
              testing::Each(testing::Gt(50)));
}

}  // namespace
}  // namespace kvmcore::shadow
