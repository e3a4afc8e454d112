#include <map>

#include "memory/random_changes.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// Keeps a copy of the slots, and refuses the calls that `refuse` picks.
struct Mirror : SlotListener {
  absl::Status OnSlotChange(const Slot* before, const Slot* after) override {
    if (refuse()) return absl::AbortedError("vetoed");
    if (before) {
      const auto known = std::ranges::find(slots, before->id, &Slot::id);
      EXPECT_EQ(Fields(*known), Fields(*before));
      slots.erase(known);
    }
    if (after) slots.push_back(*after);
    return absl::OkStatus();
  }

  std::function<bool()> refuse = [] { return false; };
  std::vector<Slot> slots;
};

struct ListenerTest : testing::Test {
  GuestMemory memory;
  const SlotId a = Must(memory.Create(Page(0), Pages(2)));
  const SlotId b = Must(memory.Create(Page(2), Pages(2)));
  const SlotId c = Must(memory.Create(Page(4), Pages(2)));
  std::array<Mirror, 2> mirrors;
  int countdown = -1;  // The call that finds it at zero is refused.
};

TEST_F(ListenerTest, AVetoAtAnyStepUndoesTheWholeBatch) {
  for (Mirror& mirror : mirrors) {
    mirror.refuse = [&] { return countdown-- == 0; };
    ASSERT_OK(memory.AddListener(mirror));
  }
  const std::vector<SlotChange> batch = {ChangeSlotFlags{b, {.log_dirty = true}},
                                         DeleteSlot{a},
                                         MoveSlot{b, Page(1)},
                                         CreateSlot{Page(3), Pages(1)},
                                         MoveSlot{b, Page(9)},
                                         CreateSlot{Page(0), Pages(3)},
                                         DeleteSlot{c}};
  const auto original = Describe(SlotsOf(memory));

  for (int call = 0; call < 14; ++call) {
    countdown = call;
    EXPECT_THAT(memory.Apply(batch), FailsWith("vetoed"));
    EXPECT_EQ(Describe(SlotsOf(memory)), original);
    for (const Mirror& mirror : mirrors) EXPECT_EQ(Describe(mirror.slots), original);
    ASSERT_OK(memory.Apply({}));  // Swaps the sets, so that the other is checked too.
    EXPECT_EQ(Describe(SlotsOf(memory)), original);
  }
  ASSERT_OK(memory.Apply(batch));
  EXPECT_EQ(memory.View().Find(Gfn(10))->id, b);
  for (const Mirror& mirror : mirrors) EXPECT_EQ(Describe(mirror.slots), Describe(SlotsOf(memory)));
}

TEST_F(ListenerTest, OneThatRefusesAPresentSlotIsNotAdded) {
  mirrors[0].refuse = [&] { return countdown-- == 0; };
  for (int call = 0; call < 3; ++call) {
    countdown = call;
    EXPECT_THAT(memory.AddListener(mirrors[0]), FailsWith("vetoed"));
    ASSERT_OK(memory.Move(c, Page(20 + call)));
    EXPECT_THAT(mirrors[0].slots, IsEmpty());
  }
}

TEST_F(ListenerTest, ReadersHaveLetGoOfASlotBeforeItsListenersHear) {
  ASSERT_OK(memory.AddListener(mirrors[0]));
  mirrors[0].refuse = [&] {
    const MemoryView view = memory.View();
    EXPECT_EQ(view.Find(b), nullptr);
    EXPECT_TRUE(view.Translate(Page(2)).empty());
    EXPECT_EQ(view.FindNearest(Gfn(2))->id, a);
    EXPECT_EQ(view.FindNearest(Gfn(3))->id, c);
    EXPECT_EQ(view.slot_count(), 2);
    return true;
  };
  EXPECT_THAT(memory.Move(b, Page(9)), FailsWith("vetoed"));
  EXPECT_THAT(memory.Delete(b), FailsWith("vetoed"));
}

TEST_F(ListenerTest, MemoryStaysMappedIfAnUndoIsRefused) {
  ASSERT_OK(memory.AddListener(mirrors[0]));
  countdown = 1;
  mirrors[0].refuse = [&] { return countdown-- <= 0; };
  const HostMemory page = Pages(1);
  const auto owner = std::make_shared<int>();
  EXPECT_THAT(memory.Apply(std::array<SlotChange, 2>{
                  CreateSlot{Page(9), HostMemory::Borrow({page.data(), page.size()}, owner)},
                  DeleteSlot{a}}),
              FailsAs(Code::kDataLoss));
  mirrors[0].slots.clear();
  EXPECT_GT(owner.use_count(), 1);
}

}  // namespace
}  // namespace kvmcore
