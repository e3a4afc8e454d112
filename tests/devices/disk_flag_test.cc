#include "devices/block/flag.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore::block {
namespace {

TEST(DiskFlag, TakesItsOptionsInAnyOrderAndCase) {
  const DiskConfig disk = Must(ParseDisk("a.img,Queues=3, overlay=b c,backing-files,format=QCOW2"));
  EXPECT_EQ(disk.path, "a.img");
  EXPECT_EQ(disk.overlay_path, "b c");
  EXPECT_EQ(disk.queues, 3);
  EXPECT_EQ(disk.format, DiskFormat::kQcow2);
  EXPECT_TRUE(disk.overlay && disk.backing_files && !disk.read_only);
  EXPECT_EQ(Must(ParseDisk("vhost-user=/a,queues=2")).vhost_user, "/a");
}

TEST(DiskFlag, AFilesNameMayLookLikeOptions) {
  const ScratchDirectory files;
  const std::string path = files.Write("a,overlay", "x");
  EXPECT_FALSE(Must(ParseDisk(path)).overlay);
  EXPECT_EQ(Must(ParseDisk(path + ",overlay")).path, path);
}

TEST(DiskFlag, AMistakeIsNamed) {
  const ScratchDirectory files;
  const std::string path = files.Write("image", "x");
  EXPECT_THAT(ParseDisk(path + ",overlya"), FailsWith("overlya"));
  EXPECT_THAT(ParseDisk(path + ",format=vdi"), FailsWith("vdi"));
  EXPECT_THAT(ParseDisk(path + ",queues=0"), FailsWith("queues"));
  EXPECT_THAT(ParseDisk(path + ",overlay="), FailsWith("overlay="));
  EXPECT_THAT(ParseDisk("vhost-user="), FailsWith("socket"));
}

}  // namespace
}  // namespace kvmcore::block
