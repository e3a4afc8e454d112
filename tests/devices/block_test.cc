#include <fcntl.h>
#include <sys/stat.h>

#include "base/status.h"
#include "support/block_driver.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

std::string Sectors(size_t count, char fill) {
  return std::string(count * 512, fill);  // NOLINT(modernize-return-braced-init-list)
}  // NOLINT(modernize-return-braced-init-list)

// With io_uring, and with threads alone.
struct Block : testing::TestWithParam<bool> {
  BlockDriver Open(bool read_only = false, uint64_t declined = 0) const {
    return BlockDriver({path, read_only}, {.declined_features = declined}, GetParam());
  }

  const ScratchDirectory files{kDiskDirectory};
  const std::string path = files.Write("disk", Sectors(64, 'a'));
};

TEST_P(Block, ReadsWritesAndFlushes) {
  for (const uint64_t declined : {0, 1 << VIRTIO_BLK_F_FLUSH}) {
    BlockDriver disk = Open(false, declined);
    const char fill = declined == 0 ? 'b' : 'c';
    EXPECT_EQ(disk.ReadConfig(0, 4), 64);
    EXPECT_EQ(disk.Write(62, Sectors(2, fill)), VIRTIO_BLK_S_OK);
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_OK);
    EXPECT_EQ(disk.Read(61, 1024), Sectors(1, 'a') + Sectors(1, fill));
    EXPECT_EQ(ReadFile(path), Sectors(62, 'a') + Sectors(2, fill));
  }
}

TEST_P(Block, ABatchOfReadsIsRightAndMarkedDirtyWhateverTheHostHasCached) {
  constexpr uint64_t kReads = 48;
  constexpr uint64_t kApart = 256_KiB;
  const auto block = [](uint64_t number) { return Sectors(8, static_cast<char>('0' + number)); };
  std::string contents(kReads * kApart, '.');
  for (uint64_t i = 0; i < kReads; ++i) contents.replace(i * kApart, 4_KiB, block(i));
  const Fd file(open(files.Write("disk", contents).c_str(), O_RDONLY | O_CLOEXEC));
  fdatasync(file.get());
  posix_fadvise(file.get(), 4_MiB, 4_MiB, POSIX_FADV_DONTNEED);

  BlockDriver disk = Open();
  const GuestRange area = {GuestAddress(1_GiB), kReads * 4_KiB};
  const HostMemory host = Must(HostMemory::Anonymous(area.size));
  Must(disk.memory().Create(area.start, host, {.log_dirty = true}));
  const auto tracker = disk.memory().TrackDirtyPages();
  disk.runner().Suspend();
  for (uint64_t i = 0; i < kReads; ++i) {
    const virtio_blk_outhdr header = {
        .type = VIRTIO_BLK_T_IN, .ioprio = 0, .sector = i * kApart / 512};
    const DriverBuffer room = {.range = {area.start + i * 4_KiB, 4_KiB}, .writable = true};
    disk.Submit(0, {disk.Offer(StringOf(header)), room, disk.Room(1)});
  }
  disk.runner().Resume();

  for (uint64_t i = 0; i < kReads; ++i) EXPECT_EQ(disk.Await(0).written, 4_KiB + 1);
  for (uint64_t i = 0; i < kReads; ++i) {
    EXPECT_EQ(std::memcmp(host.data() + i * 4_KiB, block(i).data(), 4_KiB), 0) << i;
  }
  EXPECT_THAT(tracker->Take(), ElementsAre(area));
}

TEST_P(Block, RefusesWhatIsOutsideOrUnknown) {
  BlockDriver disk = Open();
  for (const uint64_t sector : {uint64_t{63}, uint64_t{1} << 55, UINT64_MAX}) {
    EXPECT_EQ(disk.Write(sector, Sectors(2, 'b')), VIRTIO_BLK_S_IOERR);
    EXPECT_EQ(disk.Read(sector, 1024), "error");
  }
  EXPECT_EQ(disk.Write(0, std::string(511, 'b')), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(disk.Request(99, 0), VIRTIO_BLK_S_UNSUPP);
  EXPECT_EQ(ReadFile(path), Sectors(64, 'a'));
  disk.Submit(0, {disk.Offer("short"), disk.Room(1)});
  EXPECT_THAT(disk.AwaitFailure(), HasSubstr("no room for its header"));
}

TEST_P(Block, DiscardsUnlessItIsReadOnly) {
  const auto discard = [](BlockDriver& disk, uint32_t sectors) {
    return disk.Request(VIRTIO_BLK_T_DISCARD, 0,
                        {disk.Offer(StringOf(virtio_blk_discard_write_zeroes{8, sectors, 0}))});
  };
  {
    BlockDriver disk = Open(true);
    EXPECT_TRUE(disk.features() & 1 << VIRTIO_BLK_F_RO);
    EXPECT_EQ(disk.Write(0, Sectors(1, 'b')), VIRTIO_BLK_S_IOERR);
    EXPECT_EQ(discard(disk, 8), VIRTIO_BLK_S_IOERR);
    const DriverBuffer id = disk.Room(20);
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_GET_ID, 0, {id}), VIRTIO_BLK_S_OK);
    EXPECT_STREQ(disk.Contents(id.range).c_str(), "serial");
  }
  BlockDriver disk = Open();
  EXPECT_EQ(discard(disk, 57), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(discard(disk, 16), VIRTIO_BLK_S_OK);
  EXPECT_EQ(ReadFile(path), Sectors(8, 'a') + Sectors(16, '\0') + Sectors(40, 'a'));
}

TEST_P(Block, AnOddSizeLosesNoByte) {
  std::filesystem::resize_file(path, 515);
  BlockDriver disk = Open();
  EXPECT_EQ(disk.ReadConfig(0, 4), 2);
  EXPECT_EQ(disk.Read(0, 1024), std::string(515, 'a') + std::string(509, '\0'));
  EXPECT_EQ(disk.Write(1, Sectors(1, 'b')), VIRTIO_BLK_S_OK);
  EXPECT_EQ(ReadFile(path), Sectors(1, 'a') + Sectors(1, 'b'));
  std::filesystem::resize_file(path, 100);
  EXPECT_EQ(disk.Read(0, 512), "error");
}

TEST_P(Block, AResetOrASuspendWaitsForWhatIsInFlight) {
  BlockDriver disk = Open();
  const DriverBuffer header = disk.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_FLUSH, 0, 0}));
  const DriverBuffer data = disk.Offer(Sectors(1, 'b'));
  for (uint64_t sector = 1; sector < 64; ++sector) {
    disk.Submit(0, {disk.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_OUT, 0, sector})), data,
                    disk.Room(1)});
  }
  const uint16_t position = disk.Save().queues[0].position;
  Dawdle();
  EXPECT_EQ(disk.ring(0).layout.used.index, position);
  EXPECT_EQ(std::ranges::count(ReadFile(path), 'b'), position * 512);
  disk.runner().Resume();
  for (int i = 1; i < 64; ++i) disk.Await(0);
  for (int i = 0; i < 100; ++i) disk.Submit(0, {header, disk.Room(1)});
  const DriverRing::Layout& old = disk.ring(0).layout;
  disk.Initialize();
  const uint16_t answered = old.used.index;
  EXPECT_EQ(disk.Read(0, 512), Sectors(1, 'a'));
  EXPECT_EQ(old.used.index, answered);
}

INSTANTIATE_TEST_SUITE_P(IoUring, Block, testing::Bool());

TEST(DiskImage, HasOneWriterOrManyReaders) {
  const ScratchDirectory files;
  const std::string path = files.Write("disk", "x");
  {
    const auto reader = Must(OpenBlockDevice({path, true}));
    EXPECT_OK(OpenBlockDevice({path, true}));
    EXPECT_THAT(OpenBlockDevice({path}), FailsAs(Code::kFailedPrecondition, "in use"));
  }
  const auto writer = Must(OpenBlockDevice({path}));
  EXPECT_THAT(OpenBlockDevice({path}), FailsAs(Code::kFailedPrecondition, "in use"));
  EXPECT_THAT(OpenBlockDevice({path, true}), FailsAs(Code::kFailedPrecondition, "in use"));
}

TEST(DiskImage, SaysWhyAFileIsNoRawImage) {
  const ScratchDirectory files;
  EXPECT_THAT(OpenBlockDevice({files.Write("a.img", "QFI\xfb....")}),
              FailsAs(Code::kInvalidArgument, "qcow2"));
  EXPECT_THAT(OpenBlockDevice({files.path() / "c.img"}), FailsWith("No such file"));
  MustSucceed(mkfifo((files.path() / "pipe").c_str(), 0600), "mkfifo");
  EXPECT_THAT(OpenBlockDevice({files.path() / "pipe", true}),
              FailsAs(Code::kInvalidArgument, "regular file"));
}

TEST(BlockReplace, GoesOnWithAnotherImageOrALargerOne) {
  const ScratchDirectory files;
  const std::string first = files.Write("first", "");  // A placeholder.
  const auto disk = Must(OpenBlockDevice({first}));
  VirtioDriver driver(disk);
  const auto replace = [&](const std::string& path) {
    ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> image, disk->image()->Reopen(path));
    driver.runner().Call([&] { disk->Replace(std::move(image), path); });
    return absl::OkStatus();
  };
  std::filesystem::resize_file(first, 1024);
  EXPECT_OK(replace(first));
  driver.wiring().AwaitInterrupt();
  EXPECT_THAT(replace(files.path() / "none"), FailsWith("No such file"));
  EXPECT_EQ(driver.ReadConfig(0, 4), 2);
  EXPECT_THAT(OpenBlockDevice({first}), FailsAs(Code::kFailedPrecondition, "in use"));

  EXPECT_OK(replace(files.Write("second", Sectors(3, 'b'))));
  EXPECT_OK(OpenBlockDevice({first}));
  const DriverBuffer room = driver.Room(513);
  driver.Call(0, {driver.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_IN, 0, 2})), room});
  EXPECT_EQ(driver.Contents(room.range), Sectors(1, 'b') + '\0');
}

}  // namespace
}  // namespace kvmcore
