// Each hole that the review found: what happens with its fix, and what without.
#include "mmu/shadow/cpu.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore::shadow {
namespace {

constexpr auto kFrame = kvmcore::Page;
constexpr Pte kUsed = kAllRights | kAccessed | kDirty;

// Address spaces A and B, and a spare C. Each has its four tables in the frames from its root.
// Page n below 64 maps frame n in all three, and page 100 a frame of the space's own.
struct Guest {
  static constexpr uint64_t kA = 10;
  static constexpr uint64_t kB = 20;
  static constexpr uint64_t kC = 30;
  static constexpr uint64_t kShared = 40;

  explicit Guest(const Fixes& fixes, uint64_t version = cr3_page::kVersion)
      : pool(64, fixes), cpu(memory, pool, {.tlb_survives_exits = true}, fixes, Gfn(kA)) {
    Must(memory.Create(kFrame(0), Pages(64)));
    for (const uint64_t root : {kA, kB, kC}) {
      for (uint64_t table = root; table < root + 3; ++table) Set(table, 0, table + 1);
      for (uint64_t page = 0; page < 64; ++page) Set(root + 3, page, page);
      Set(root + 3, 100, root == kA ? kShared : root + 4);
    }
    Poke(memory, kFrame(kShared), version);
    accepted = cpu.ShareCr3Page(kFrame(kShared), At(100));
  }

  static VirtualAddress At(uint64_t page) { return VirtualAddress(page * kFrameSize); }
  // Behind the MMU's back, and so only for tables that have no shadow yet.
  void Set(uint64_t table, uint64_t index, uint64_t frame, Pte bits = kUsed) {
    Poke(memory, kFrame(table) + index * sizeof(Pte), kFrame(frame).value() | bits);
  }
  void Store(VirtualAddress address, uint64_t frame) {
    Poke(memory, cpu.Access(address, {.write = true}).value_or(kFrame(64)),
         kFrame(frame).value() | kUsed);
  }
  uint64_t FrameAt(uint64_t page) {
    return FrameOf(cpu.Access(At(page), {}).value_or(GuestAddress())).value();
  }
  void Run(std::initializer_list<uint64_t> roots) {
    for (const uint64_t root : roots) cpu.LoadCr3(Gfn(root));
  }

  GuestMemory memory;
  Pool pool;
  Cpu cpu;
  bool accepted;
};

TEST(Cr3Holes, ARootThatBecomesDataIsUnpinned) {
  const auto exits = [](const Fixes& fixes) {
    Guest guest(fixes);
    guest.Run({Guest::kB, Guest::kA});
    for (int i = 0; i < 100; ++i) guest.Store(Guest::At(Guest::kB), 0);
    return guest.cpu.counts().table_writes;
  };
  EXPECT_EQ(exits({}), 3);
  EXPECT_EQ(exits({.unpin_reused_roots = false}), 100);
}

TEST(Cr3Holes, AWriteToACachedRootIsNoticed) {
  const auto frame_after_edit = [](const Fixes& fixes) {
    Guest guest(fixes);
    guest.Run({Guest::kB});
    guest.FrameAt(100);
    guest.Run({Guest::kA});
    guest.Store(Guest::At(Guest::kB), Guest::kC + 1);
    guest.Run({Guest::kB});
    return guest.FrameAt(100);
  };
  EXPECT_EQ(frame_after_edit({}), Guest::kC + 4);
  EXPECT_EQ(frame_after_edit({.protect_roots = false}), Guest::kB + 4);
}

// The guest writes a frame through `window`, then uses it as a table, then writes it again.
uint64_t FrameAfterLateEdit(const Fixes& fixes, uint64_t window) {
  constexpr uint64_t kNewTable = 50;
  Guest guest(fixes);
  guest.Set(Guest::kA + 2, 1, kNewTable);
  if (window != 0) guest.Set(Guest::kA + 2, window / 512, Guest::kA + 3);
  guest.FrameAt(1);
  guest.Store(Guest::At(window + kNewTable), 5);
  guest.FrameAt(512);
  guest.Store(Guest::At(window + kNewTable), 6);
  guest.cpu.tlb().Invalidate(Guest::At(512));
  return guest.FrameAt(512);
}

TEST(Cr3Holes, WriteProtectingFlushesATlbThatSurvivesExits) {
  EXPECT_EQ(FrameAfterLateEdit({}, 0), 6);
  EXPECT_EQ(FrameAfterLateEdit({.flush_on_write_protect = false}, 0), 5);
}

TEST(Cr3Holes, ATableAtSeveralAddressesIsFlushedAtAll) {
  EXPECT_EQ(FrameAfterLateEdit({}, 1024), 6);
  EXPECT_EQ(FrameAfterLateEdit({.flush_every_alias = false}, 1024), 5);
  EXPECT_EQ(FrameAfterLateEdit({.flush_every_alias = false}, 0), 6);
}

TEST(Cr3Holes, FlushesFoldIntoOne) {
  const auto flushes = [](const Fixes& fixes) {
    Guest guest(fixes);
    guest.Set(Guest::kA, 1, Guest::kC + 1);
    guest.Set(Guest::kA + 2, 1, Guest::kA + 3);
    guest.FrameAt(512);
    for (uint64_t table = 1; table <= 3; ++table) {
      guest.cpu.Access(Guest::At(Guest::kC + table), {.write = true});
    }
    guest.FrameAt(k64Bit.SpanAt(kMaxLevels) / kFrameSize);  // Makes tables of all three.
    return guest.cpu.counts().tlb_flushes;
  };
  EXPECT_EQ(flushes({}), 1);
  EXPECT_EQ(flushes({.fold_flushes = false}), 3);
}

TEST(Cr3Holes, AFaultClearsTheCacheUnlessItOnlySetsABit) {
  const auto hits = [](const Fixes& fixes, Pte bits) {
    Guest guest(fixes);
    guest.Set(Guest::kA + 3, 2, 2, bits);
    guest.FrameAt(1);
    guest.Run({Guest::kB, Guest::kA});
    guest.Store(Guest::At(2), 0);
    guest.Run({Guest::kB, Guest::kA});
    return guest.cpu.counts().hits;
  };
  EXPECT_EQ(hits({}, kUsed), 0);
  for (const Pte missing : {kAccessed, kDirty}) {
    EXPECT_EQ(hits({}, kUsed & ~missing), 2);
    EXPECT_EQ(hits({.keep_cache_on_accessed_dirty = false}, kUsed & ~missing), 0);
  }
}

TEST(Cr3Holes, TheSharedPageIsKnownByItsPhysicalAddress) {
  const auto spares_bystander = [](const Fixes& fixes) {
    Guest guest(fixes);
    guest.Run({Guest::kB});  // Which has data of its own where A sees the shared page.
    return Peek<std::array<uint64_t, 16>>(guest.memory, kFrame(Guest::kB + 4)) ==
           std::array<uint64_t, 16>{};
  };
  EXPECT_TRUE(spares_bystander({}));
  EXPECT_FALSE(spares_bystander({.exchange_physical_addresses = false}));
}

TEST(Cr3Page, AGuestOfAnotherVersionRunsAsBefore) {
  Guest guest({}, cr3_page::kVersion + 1);
  EXPECT_FALSE(guest.accepted);
  guest.Run({Guest::kB, Guest::kA, Guest::kB});
  EXPECT_EQ(guest.cpu.counts().cr3_exits, 3);
}

TEST(Cr3Page, AForgedPairOnlyExits) {
  Guest guest({});
  Poke<cr3_page::Pair>(guest.memory, kFrame(Guest::kShared) + cr3_page::OffsetOf(3),
                       {kFrame(Guest::kB).value(), 0x1000});
  guest.Run({Guest::kB});
  EXPECT_EQ(guest.cpu.counts().cr3_exits, 1);
  EXPECT_EQ(guest.FrameAt(100), Guest::kB + 4);
}

TEST(Tlb, KeepsGlobalEntriesAcrossACr3Load) {
  Tlb tlb;
  tlb.Fill(Guest::At(1), kPresent);
  tlb.Fill(Guest::At(2), kPresent | kGlobal);
  tlb.FlushAllButGlobal();
  EXPECT_EQ(tlb.Find(Guest::At(1)), 0);
  EXPECT_EQ(tlb.Find(Guest::At(2)), kPresent | kGlobal);
  tlb.FlushAll();
  EXPECT_EQ(tlb.Find(Guest::At(2)), 0);
}

}  // namespace
}  // namespace kvmcore::shadow
