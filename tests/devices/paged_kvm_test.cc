// Devices whose guest has a pager.
#include <future>

#include "devices/balloon/balloon.h"
#include "paging/pager_fixture.h"
#include "support/block_driver.h"
#include "support/echo_device.h"
#include "support/files.h"

namespace kvmcore {
namespace {

constexpr uint64_t kSlowPage = 3000;

struct PagedDevice : testing::Test {
  // Reads of `kSlowPage` wait for `slow`, and end as it says.
  DriverOptions Options() {
    source->on_read = [ended = slow.get_future().share()](uint64_t page, uint64_t count) {
      return kSlowPage - page < count ? ended.get() : absl::OkStatus();
    };
    return {.pager = PagerOptions{.source = source}};
  }

  const std::shared_ptr<FakeStore> source = std::make_shared<FakeStore>();
  std::promise<absl::Status> slow;
};

TEST_F(PagedDevice, ASlowBufferHoldsUpOnlyItsOwnQueue) {
  VirtioDriver driver(std::make_shared<EchoDevice>(), Options());
  const DriverBuffer answer = driver.Room(8);
  driver.Submit(0, {{{Page(kSlowPage), 8}}, answer}, true);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(driver.Call(1, {driver.Offer("abc"), driver.Room(3)}), 3);
  EXPECT_FALSE(driver.ring(0).Poll());
  slow.set_value(absl::OkStatus());
  driver.Await(0);
  EXPECT_EQ(driver.Contents(answer.range), StringOf(Pattern(kSlowPage)));
}

TEST_F(PagedDevice, ASlowIndirectTableHoldsUpNeitherOtherQueuesNorAReset) {
  VirtioDriver driver(std::make_shared<EchoDevice>(), Options());
  driver.ring(0).layout.table[0] = {Page(kSlowPage).value(), 16, DriverRing::kIndirect, 0};
  driver.ring(0).Offer(0);
  EXPECT_EQ(driver.Call(1, {driver.Offer("abc"), driver.Room(3)}), 3);
  driver.Initialize();
  EXPECT_EQ(driver.Call(0, {driver.Offer("abc"), driver.Room(3)}), 3);
  slow.set_value(absl::OkStatus());
}

TEST_F(PagedDevice, ALostPageNeverReachesTheDiskAsZeros) {
  const ScratchDirectory files;
  const std::string path = files.Write("disk", std::string(512, 'a'));
  BlockDriver disk({path}, Options());
  disk.Submit(0, {disk.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_OUT, 0, 0})),
                  {{Page(kSlowPage), 512}},
                  disk.Room(1)});
  slow.set_value(absl::DataLossError("bad swap"));
  EXPECT_THAT(disk.AwaitFailure(), HasSubstr("bad swap"));
  EXPECT_EQ(ReadFile(path), std::string(512, 'a'));
}

TEST_F(PagedDevice, DiskDataSurvivesEviction) {
  const ScratchDirectory files;
  std::string data(6_MiB, '\0');
  for (size_t i = 0; i < data.size(); i += 61) data[i] = static_cast<char>(i / 509);
  const std::string path = files.Write("disk", data + std::string(data.size(), 'x'));
  BlockDriver disk({path}, {.pager = PagerOptions{.limit = 1_MiB, .swap = source}});
  const GuestRange area = disk.Allocate(data.size());
  for (const uint32_t type : {VIRTIO_BLK_T_IN, VIRTIO_BLK_T_OUT}) {
    for (uint64_t at = 0; at < area.size; at += 256_KiB) {
      const bool read = type == VIRTIO_BLK_T_IN;
      disk.Submit(
          0, {disk.Offer(StringOf(virtio_blk_outhdr{type, 0, (at + (read ? 0 : area.size)) / 512})),
              {{area.start + at, 256_KiB}, read},
              disk.Room(1)});
    }
    for (uint64_t at = 0; at < area.size; at += 256_KiB) disk.Await(0);
  }
  EXPECT_TRUE(ReadFile(path) == data + data);
  EXPECT_GT(disk.pager().stats().evicted, 1000);
}

TEST_F(PagedDevice, ReportedPagesLeaveMemoryAndSwapWithoutBeingRead) {
  VirtioDriver driver(std::make_shared<Balloon>(),
                      {.pager = PagerOptions{.limit = 2_MiB, .swap = source}});
  const GuestRange used = driver.Offer(std::string(8_MiB, 'x')).range;
  const uint64_t first = FrameOf(used.start).value();
  driver.Call(2,
              {{{used.start, 4_KiB}, true}});  // Brings the rings back, with what lies near them.
  const int reads = source->ReadsOf(first + 512, 1536);
  driver.Call(2, {{used, true}});
  EXPECT_EQ(source->ReadsOf(first + 512, 1536), reads);
  EXPECT_LT(driver.pager().stats().resident_bytes, 512_KiB);
  EXPECT_EQ(Peek(driver.memory(), used.start + 1_MiB), 0);
  const std::scoped_lock lock(source->mutex);
  EXPECT_EQ(source->written.lower_bound(first), source->written.end());
}

}  // namespace
}  // namespace kvmcore
