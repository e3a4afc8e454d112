#include <array>

#include "support/cap.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(GuestMemory, CopiesAcrossSlotBorders) {
  GuestMemory memory;
  Must(memory.Create(Page(1), Pages(1)));
  Must(memory.Create(Page(2), Pages(1)));
  Poke(memory, Page(2) - 3, 0x1122334455667788);
  EXPECT_EQ(Peek(memory, Page(2) - 3), 0x1122334455667788);
  EXPECT_EQ(Peek(memory, Page(2)), 0x1122334455);
}

TEST(GuestMemory, ARefusedWriteChangesNothing) {
  GuestMemory memory;
  Must(memory.Create(Page(1), Pages(1)));
  Must(memory.Create(Page(3), Pages(1)));
  Must(memory.Create(Page(4), Pages(1), {.read_only = true}));
  const uint64_t ones = ~uint64_t{0};
  EXPECT_THAT(memory.Write(Page(2) - 4, BytesOf(ones)), FailsAs(Code::kOutOfRange, "0x2000"));
  EXPECT_THAT(memory.Write(Page(4) - 4, BytesOf(ones)), FailsAs(Code::kPermissionDenied));
  EXPECT_THAT(memory.Write(GuestAddress(ones - 3), BytesOf(ones)), FailsAs(Code::kOutOfRange));
  EXPECT_EQ(Peek(memory, Page(2) - 8), 0);
  EXPECT_EQ(Peek(memory, Page(4) - 4), 0);
}

TEST(GuestMemory, AKvmOnlySlotIsAHoleToTheHost) {
  GuestMemory memory;
  Must(memory.Create(Page(1), Pages(1), {.kvm_only = true}));
  std::array<std::byte, 1> byte{};
  EXPECT_THAT(memory.Read(Page(1), byte), FailsAs(Code::kOutOfRange));
  EXPECT_THAT(memory.PinRange({Page(1), 1}, Access::kRead), FailsAs(Code::kOutOfRange));
  EXPECT_TRUE(memory.View().Translate(Page(1)).empty());
  EXPECT_NE(memory.View().Find(Gfn(1)), nullptr);
}

TEST(GuestMemory, DataFollowsAMovedSlot) {
  GuestMemory memory;
  const SlotId id = Must(memory.Create(Page(1), Pages(2)));
  Poke(memory, Page(1), 7);
  ASSERT_OK(memory.Move(id, Page(2)));
  EXPECT_EQ(Peek(memory, Page(2)), 7);
  EXPECT_EQ(memory.View().Find(Gfn(1)), nullptr);
}

TEST(GuestMemory, AStaleIdNeverNamesALaterSlot) {
  GuestMemory memory;
  const SlotId first = Must(memory.Create(Page(1), Pages(1)));
  ASSERT_OK(memory.Delete(first));
  const SlotId second = Must(memory.Create(Page(1), Pages(1)));
  EXPECT_EQ(second.number, first.number);
  EXPECT_THAT(memory.Delete(first), FailsAs(Code::kNotFound));
  EXPECT_NE(memory.View().Find(second), nullptr);
}

TEST(Pin, KeepsMemoryMappedAfterItsSlotGoes) {
  GuestMemory memory;
  const SlotId id = Must(memory.Create(Page(1), Pages(1)));
  Must(memory.Create(Page(2), Pages(1)));
  Poke<char>(memory, Page(2) - 1, 'x');
  const Pin pin = Must(memory.PinRange({Page(2) - 1, 3}, Access::kRead));
  ASSERT_OK(memory.Delete(id));
  ASSERT_EQ(pin.buffers().size(), 2);
  EXPECT_EQ(*static_cast<char*>(pin.buffers()[0].iov_base), 'x');
  EXPECT_EQ(pin.buffers()[1].iov_len, 2);
}

TEST(Pin, IsCappedInBytes) {
  const Cap cap;
  GuestMemory memory({.max_pinned_bytes = 100});
  Must(memory.Create(Page(0), Pages(1)));
  {
    const Pin pin = Must(memory.PinRange({Page(0), 60}, Access::kRead));
    EXPECT_THAT(memory.PinRange({Page(0), 41}, Access::kRead), FailsWith("at most 100 B"));
  }
  EXPECT_OK(memory.PinRange({Page(0), 100}, Access::kRead));
}

}  // namespace
}  // namespace kvmcore
