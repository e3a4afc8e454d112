#include "devices/block/overlay.h"

#include "support/block_driver.h"
#include "support/disks.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct Overlays : testing::Test {
  const ScratchDirectory files{kDiskDirectory};
  const std::string contents = std::string(1_MiB, 'a');
  const DiskConfig kept = {.path = files.Write("base", contents),
                           .overlay = true,
                           .overlay_path = files.path() / "overlay"};
};

TEST_F(Overlays, OneThatIsNotKeptLeavesNothing) {
  const DiskConfig config = {.path = kept.path, .overlay = true, .overlay_path = files.path()};
  const auto first = Must(OpenBackend(config));
  ASSERT_OK(WriteDisk(*first, 512, std::string(512, 'b')));
  EXPECT_EQ(ReadDisk(*first, 0, 1536), contents.substr(0, 1536).replace(512, 512, 512, 'b'));
  EXPECT_TRUE(ReadDisk(config) == contents);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(files.path()), {}), 1);
}

TEST_F(Overlays, ClearingFreesItsSpaceAndHidesTheBase) {
  const auto disk = Must(OpenBackend(kept));
  ASSERT_OK(WriteDisk(*disk, 0, std::string(1_MiB, 'b')));
  ASSERT_OK(disk->Flush());
  EXPECT_GE(AllocatedBytes(kept.overlay_path), 1_MiB);
  ASSERT_OK(disk->Discard({0, 512_KiB}));
  ASSERT_OK(disk->WriteZeros({512_KiB, 512_KiB}, /*may_free=*/false));
  EXPECT_LE(AllocatedBytes(kept.overlay_path), 16_KiB);
  EXPECT_TRUE(ReadDisk(*disk) == std::string(1_MiB, '\0'));
}

TEST_F(Overlays, AKeptOneHasOneUserAndOneBase) {
  {
    const auto disk = Must(OpenBackend(kept));
    EXPECT_THAT(OpenBackend(kept), FailsWith("is in use"));
    EXPECT_THAT(OpenBackend({kept.path}), FailsWith("is in use"));
  }
  DiskConfig other = kept;
  other.path = files.Write("other", std::string(1_MiB, 'b'));
  EXPECT_THAT(OpenBackend(other), FailsAs(Code::kFailedPrecondition, other.path));
  other.path.clear();
  EXPECT_THAT(OpenBackend(other), FailsWith("needs the image"));
}

TEST_F(Overlays, TheCureForACopiedBaseWorks) {
  ASSERT_OK(OpenBackend(kept));
  last_write_time(kept.path, last_write_time(kept.path) + std::chrono::hours(1));
  const std::string message(OpenBackend(kept).status().message());
  RunIn(files.path(), message.substr(message.find("touch")) + " base");
  EXPECT_OK(OpenBackend(kept));
}

TEST_F(Overlays, AFileThatIsNotOneIsLeftAsItIs) {
  files.Write("overlay", "my notes");
  EXPECT_THAT(OpenBackend(kept), FailsAs(Code::kInvalidArgument, kept.overlay_path));
  EXPECT_EQ(ReadFile(kept.overlay_path), "my notes");
  EXPECT_FALSE(OpenBackend({.path = kept.path, .overlay = true, .overlay_path = kept.path}).ok());
  EXPECT_TRUE(ReadFile(kept.path) == contents);
}

TEST_F(Overlays, ADamagedOneIsRefused) {
  ASSERT_OK(OpenBackend(kept));
  for (const uint64_t offset :
       {uint64_t{20}, 4_KiB + 100}) {  // The disk's size, and a bit past it.
    FlipByte(kept.overlay_path, offset);
    EXPECT_THAT(OpenBackend(kept), HasCode(Code::kDataLoss));
    FlipByte(kept.overlay_path, offset);
  }
  resize_file(kept.overlay_path, file_size(kept.overlay_path) - 1);
  EXPECT_THAT(OpenBackend(kept), FailsAs(Code::kDataLoss, "truncated"));
}

TEST_F(Overlays, WritesToPartsOfOneBlockAtOnceAreAllKept) {
  const auto disk = Must(OpenBackend(kept));
  std::vector<std::jthread> writers;
  writers.reserve(8);
  for (uint64_t sector = 0; sector < 8; ++sector) {
    writers.emplace_back([&, sector] {
      for (uint64_t block = 0; block < 1_MiB; block += kDiskBlockSize) {
        EXPECT_OK(WriteDisk(*disk, block + sector * 512, std::string(512, 'b')));
      }
    });
  }
  writers.clear();
  EXPECT_TRUE(ReadDisk(*disk) == std::string(1_MiB, 'b'));
}

TEST_F(Overlays, EachQueueOfTheDeviceServesIt) {
  DiskConfig config = kept;
  config.queues = 4;
  BlockDriver disk(Must(OpenBlockDevice(config)), {});
  EXPECT_EQ(disk.ReadConfig(offsetof(virtio_blk_config, num_queues), 2), 4);
  for (uint64_t queue = 0; queue < 4; ++queue) {
    disk.Submit(queue, {disk.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_OUT, 0, 3 * queue})),
                        disk.Offer(std::string(1536, 'b')), disk.Room(1)});
  }
  for (uint64_t queue = 0; queue < 4; ++queue) disk.Await(queue);
  EXPECT_EQ(disk.Read(0, 8_KiB), std::string(6_KiB, 'b') + std::string(2_KiB, 'a'));
}

// The archive has a base of 'a's, and an overlay in which one sector is 'b's and one block cleared.
TEST_F(Overlays, Version1Opens) {
  RunIn(files.path(), "tar -xf " KVMCORE_SOURCE_DIR "/tests/devices/overlay-1.tar.xz");
  std::string expected = contents;
  expected.replace(512, 512, 512, 'b').replace(8_KiB, 4_KiB, 4_KiB, '\0');
  EXPECT_TRUE(ReadDisk(kept) == expected);
}

}  // namespace
}  // namespace kvmcore
