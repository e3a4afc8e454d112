#include "devices/hotplug/memory_plug.h"

#include <linux/virtio_mem.h>

#include "support/memory.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

TEST(Hotplug, SlotsAreTheSmallestThatTheLimitAllows) {
  EXPECT_EQ(Must(ResolveHotplug({63_GiB}, 32756)).slot_size, 2_MiB);
  EXPECT_EQ(Must(ResolveHotplug({64_GiB}, 32756)).block_size, 4_MiB);
  EXPECT_EQ(Must(ResolveHotplug({1_GiB}, 501)).slot_size, 4_MiB);
  EXPECT_EQ(Must(ResolveHotplug({1_GiB, 0, 128_MiB}, 501)).block_size, 2_MiB);
  EXPECT_THAT(ResolveHotplug({3_MiB}, 501), FailsWith("whole slots of 2 MiB"));
  EXPECT_THAT(ResolveHotplug({12_MiB, 6_MiB}, 501), FailsWith("power of two"));
  EXPECT_THAT(ResolveHotplug({1_GiB, 0, 2_MiB}, 501), FailsWith("KVM's 493 free slots"));
}

// Eight blocks, two to a slot.
struct Plugging : testing::Test {
  static constexpr GuestAddress kBase{4_GiB};

  Plugging() {
    Attach(*plug, driver.memory());
    driver.runner().Call([&] { Must(plug->Request(10_MiB)); });
  }
  static std::shared_ptr<MemoryPlug> Make() {
    return std::make_shared<MemoryPlug>(HotplugConfig{16_MiB, 2_MiB, 4_MiB});
  }
  void Attach(MemoryPlug& device, GuestMemory& memory) const {
    device.Attach({memory, {}, kBase, host, [] { return SlotFlags{.log_dirty = true}; }});
  }
  static GuestAddress Block(uint64_t number) { return kBase + number * 2_MiB; }

  virtio_mem_resp Ask(uint16_t type, GuestAddress address, uint16_t count) {
    const DriverBuffer room = driver.Room(sizeof(virtio_mem_resp));
    driver.Call(
        0,
        {driver.Offer(StringOf(virtio_mem_req{type, {}, {{address.value(), count, {}}}})), room});
    return Peek<virtio_mem_resp>(driver.memory(), room.range.start);
  }
  static std::string Reachable(const GuestMemory& memory) {
    std::string marks;
    for (uint64_t block = 0; block < 8; ++block)
      marks += memory.View().Translate(Block(block)).empty() ? '.' : 'x';
    return marks;
  }

  const HostMemory host = Must(HostMemory::Anonymous(16_MiB));
  const std::shared_ptr<MemoryPlug> plug = Make();
  VirtioDriver driver{plug};
};

TEST_F(Plugging, SlotsAndMemoryFollowTheBlocks) {
  EXPECT_EQ(Ask(VIRTIO_MEM_REQ_PLUG, Block(1), 4).type, VIRTIO_MEM_RESP_ACK);
  EXPECT_EQ(Reachable(driver.memory()), "xxxxxx..");
  EXPECT_EQ(Ask(VIRTIO_MEM_REQ_STATE, Block(0), 2).u.state.state, VIRTIO_MEM_STATE_MIXED);
  Poke(driver.memory(), Block(3), 7);
  const auto tracker = driver.memory().TrackDirtyPages();

  EXPECT_EQ(Ask(VIRTIO_MEM_REQ_UNPLUG, Block(2), 2).type, VIRTIO_MEM_RESP_ACK);
  EXPECT_EQ(Reachable(driver.memory()), "xx..xx..");
  EXPECT_EQ(host.data()[6_MiB], std::byte{0});
  EXPECT_THAT(tracker->Take(), ElementsAre(GuestRange{Block(2), 4_MiB}));

  GuestMemory other;
  const auto restored = Make();
  Attach(*restored, other);
  EXPECT_THAT(restored->Restore("short"), FailsAs(Code::kInvalidArgument, "size"));
  EXPECT_OK(restored->Restore(plug->Save()));
  EXPECT_EQ(Reachable(other), "xx..xx..");
  EXPECT_EQ(restored->Config(), plug->Config());

  EXPECT_EQ(Ask(VIRTIO_MEM_REQ_UNPLUG_ALL, {}, 0).type, VIRTIO_MEM_RESP_ACK);
  EXPECT_EQ(Reachable(driver.memory()), "........");
  EXPECT_EQ(driver.ReadConfig(offsetof(virtio_mem_config, plugged_size), 4), 0);
}

TEST_F(Plugging, RefusesWhatWasNotOffered) {
  EXPECT_EQ(Ask(VIRTIO_MEM_REQ_PLUG, Block(0), 6).type, VIRTIO_MEM_RESP_NACK);
  Ask(VIRTIO_MEM_REQ_PLUG, Block(0), 1);
  for (const GuestAddress address :
       {Block(0), Block(7), Block(2) + 1, kBase - 2_MiB, GuestAddress(0)}) {
    for (const uint16_t type : {VIRTIO_MEM_REQ_PLUG, VIRTIO_MEM_REQ_UNPLUG, 9}) {
      EXPECT_EQ(Ask(type, address, 2).type, VIRTIO_MEM_RESP_ERROR);
    }
  }
  EXPECT_EQ(Reachable(driver.memory()), "xx......");
  EXPECT_THAT(plug->Request(3_MiB), FailsWith("a multiple of 2 MiB up to 16 MiB"));
  driver.Submit(0, {driver.Offer("short")});
  EXPECT_THAT(driver.AwaitFailure(), HasSubstr("too short"));
}

}  // namespace
}  // namespace kvmcore
