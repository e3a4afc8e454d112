// The store in version-1.tar.xz was written once, by `vmm`, and is never to be made again. It has
// the `scribe` guest with all of its disk, and a diff of that with a working set.
#include "store/store_fixture.h"
#include "support/scribe.h"

namespace kvmcore {
namespace {

using StoreOfVersion1 = StoreFixture;

TEST_F(StoreOfVersion1, OpensWholeAndIsBuiltOn) {
  const std::filesystem::path place = shelf.directory.path();
  Execute({"tar", "-xf", SourcePath("tests/store/version-1.tar.xz"), "-C", place});
  const SnapshotStore store(Must(OpenObjectStore("file://" + place.native() + "/store")),
                            OnHost(""));
  EXPECT_EQ(Must(store.List()).size(), 2);
  EXPECT_EQ(Must(store.Collect()).removed_packs, 0);

  const Snapshot diff = Must(store.Open("diff"));
  EXPECT_OK(diff.Verify());
  EXPECT_EQ(diff.info().architecture, "x86_64");
  ASSERT_OK(diff.ExportDisk(diff.config().disks.at(0), place / "disk"));
  EXPECT_TRUE(ReadFile(place / "disk").starts_with(Scribble(8, 1) + Scribble(8, 2)));

  const size_t packs = Must(store.Collect()).kept_packs;
  ASSERT_OK(store.Push(diff, "again"));
  EXPECT_EQ(Must(store.Collect()).kept_packs, packs);
}

}  // namespace
}  // namespace kvmcore
