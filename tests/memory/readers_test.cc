#include <latch>

#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(Readers, NeverSeeAFreedSlotOrMissAStableOne) {
  GuestMemory memory;
  Must(memory.Create(Page(50), Pages(1)));
  Poke(memory, Page(50), 7);
  std::latch started(2);
  const auto read = [&](const std::stop_token& stop) {
    started.count_down();
    SlotCache cache;
    while (!stop.stop_requested()) {
      {
        const MemoryView view = memory.View();
        ASSERT_EQ(Must(view.Load<uint64_t>(Page(50))), 7);
        view.ForEachSlot([&](const Slot& slot) {
          EXPECT_EQ(view.Find(FrameOf(slot.address), cache), &slot);
          EXPECT_EQ(Must(view.Load<uint64_t>(slot.address)), 7);
        });
      }
      std::this_thread::yield();
    }
  };
  const std::array readers = {std::jthread(read), std::jthread(read)};
  started.wait();

  const auto write = [&](uint64_t first) {
    for (uint64_t round = 0; round < 1000; ++round) {
      HostMemory page = Pages(1);
      page.data()[0] = std::byte{7};
      const SlotId id = Must(memory.Create(Page(first + round % 7), std::move(page)));
      EXPECT_OK(memory.Move(id, Page(first + 10)));
      EXPECT_OK(memory.ChangeFlags(id, {.log_dirty = true}));
      EXPECT_OK(memory.Delete(id));
    }
  };
  const std::array writers = {std::jthread(write, 0), std::jthread(write, 60)};
}

TEST(Readers, GoOnWhileAWriterWaitsForAnOldView) {
  GuestMemory memory;
  const SlotId id = Must(memory.Create(Page(1), Pages(1)));
  std::jthread([&] { Peek(memory, Page(1)); }).join();  // One that has exited delays nobody.
  std::atomic<bool> deleted = false;
  std::jthread writer;
  {
    const MemoryView old = memory.View();
    writer = std::jthread([&] { deleted = memory.Delete(id).ok(); });
    EXPECT_TRUE(Eventually([&] { return memory.View().Find(id) == nullptr; }));
    Dawdle();
    EXPECT_OK(old.Load<uint8_t>(Page(1)));
    EXPECT_FALSE(deleted);
  }
  EXPECT_TRUE(Eventually([&] { return deleted.load(); }));
}

TEST(Readers, CompareExchangeIsAtomic) {
  GuestMemory memory;
  Must(memory.Create(Page(0), Pages(1)));
  Must(memory.Create(Page(1), Pages(1), {.read_only = true}));
  const MemoryView view = memory.View();
  const auto count = [&] {
    for (uint32_t done = 0, guess = 0; done < 20'000;) {
      const uint32_t seen = Must(memory.View().CompareExchange(Page(0), guess, guess + 1));
      done += std::exchange(guess, seen) == seen ? 1 : 0;
    }
  };
  {
    const std::array threads = {std::jthread(count), std::jthread(count)};
  }
  EXPECT_EQ(Must(view.Load<uint32_t>(Page(0))), 40'000);
  EXPECT_THAT(view.Load<uint32_t>(Page(1) - 2), FailsWith("misaligned"));
  EXPECT_THAT(view.Store<uint16_t>(Page(1), 1), FailsWith("read-only"));
  EXPECT_THAT(view.Load<uint8_t>(Page(2)), FailsAs(Code::kOutOfRange));
}

}  // namespace
}  // namespace kvmcore
