#include "memory/random_changes.h"
#include "support/cap.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(SlotRules, EachRefusalHasANameAndChangesNothing) {
  const Cap cap;
  GuestMemory memory({.max_slots = 3});
  const SlotId low = Must(memory.Create(Page(4), Pages(2)));
  Must(memory.Create(Page(7), Pages(2)));
  const auto before = Describe(SlotsOf(memory));
  const uint64_t generation = memory.View().generation();

  EXPECT_THAT(memory.Create(Page(3), Pages(2)), FailsAs(Code::kAlreadyExists, "[0x4000, 0x6000)"));
  EXPECT_THAT(memory.Move(low, Page(6)), FailsAs(Code::kAlreadyExists, "[0x7000, 0x9000)"));
  EXPECT_THAT(memory.Create(Page(0) + 1, Pages(1)), FailsWith("misaligned"));
  EXPECT_THAT(memory.Create(Page(0), Pages(2).Slice(8, 4096)), FailsWith("misaligned"));
  EXPECT_THAT(memory.Create(Page(0), Pages(1).Slice(0, 100)), FailsWith("misaligned"));
  EXPECT_THAT(memory.Create(Page(0), Pages(1), {.log_dirty = true, .kvm_only = true}),
              FailsAs(Code::kInvalidArgument, "logged"));
  EXPECT_THAT(memory.Create(Page(0), HostMemory()), FailsWith("empty"));
  EXPECT_THAT(memory.Move(low, Page(0) - 4096), FailsAs(Code::kInvalidArgument, "wraps"));
  EXPECT_THAT(memory.Move(low, GuestAddress(uint64_t{1} << 52)), FailsWith("52 bits"));
  EXPECT_THAT(memory.Create(Page(9), HostMemory::Borrow({Pages(1).data(), 8_TiB})),
              FailsWith("too large"));
  EXPECT_THAT(memory.ChangeFlags(low, {.read_only = true}),
              FailsAs(Code::kInvalidArgument, "read_only"));
  EXPECT_THAT(memory.Apply(std::array<SlotChange, 2>{CreateSlot{Page(0), Pages(1)},
                                                     CreateSlot{Page(1), Pages(1)}}),
              FailsAs(Code::kResourceExhausted, "limit is 3"));

  EXPECT_EQ(Describe(SlotsOf(memory)), before);
  EXPECT_EQ(memory.View().generation(), generation);
}

TEST(SlotRules, ABatchSharesItsWaits) {
  const Cap cap;
  GuestMemory memory;
  const HostMemory page = Pages(1);
  std::vector<SlotChange> batch(32'764);
  for (size_t i = 0; i < batch.size(); ++i) batch[i] = CreateSlot{Page(i), page};
  const std::vector<SlotId> ids = Must(memory.Apply(batch));
  EXPECT_EQ(memory.View().generation(), 1);
  EXPECT_THAT(memory.Create(Page(40'000), page), FailsAs(Code::kResourceExhausted));
  for (size_t i = 0; i < batch.size(); ++i) batch[i] = DeleteSlot{ids[i]};
  ASSERT_OK(memory.Apply(batch));
  EXPECT_EQ(memory.View().generation(), 3);
  EXPECT_EQ(memory.View().total_bytes(), 0);
}

}  // namespace
}  // namespace kvmcore
