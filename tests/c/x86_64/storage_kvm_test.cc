// Disks, swap and pages that the caller supplies.
#include <future>

#include "support/c_api.h"
#include "support/scribe.h"
#include "support/sockets.h"

namespace kvmcore {
namespace {

constexpr uint64_t kSectors = 16;

// The `scribe` guest, whose orders are of the first sectors of its disk.
class OwnScribe : public CMachine {
 public:
  absl::Status Boot(COptions& options) {
    return Make(
        options.Add("kernel", GuestPath("scribe")).Add("memory", "32M").Add("transport", "mmio"));
  }

  // Returns the device's status, and the sum of what was read.
  std::string Order(uint32_t type, uint64_t seed = 0, uint64_t sectors = kSectors) const {
    Type(fmt::format("1 {} 0 {} {}\n", type, sectors, seed));
    return ReadLine().substr(std::size("#1 ") - 1);
  }

  bool Reads(uint64_t seed) const {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < kSectors * scribe::kWordsInASector;
         ++i, seed = scribe::NextWord(seed)) {
      sum = scribe::AddToSum(sum, seed);
    }
    return Order(VIRTIO_BLK_T_IN) == fmt::format("0 {}", sum);
  }
};

class CStorage : public testing::Test {
 protected:
  static absl::Status Move(OwnScribe& source, OwnScribe& target, COptions& targets) {
    const SocketPair line;
    auto sent = std::async(std::launch::async, [&] {
      return Took(kvmcore_machine_migrate(source.get(), line.one.get(), nullptr));
    });
    absl::Status status =
        target.Make(targets, std::bind_front(kvmcore_machine_receive, line.other.get()));
    status.Update(sent.get());
    return status;
  }

  const ScratchDirectory files_;
  const std::string snapshot_ = files_.path() / "snapshot";
  MemoryStorage disk_{Scribble(kSectors, 1)};
  OwnScribe guest_;
};

TEST_F(CStorage, AGuestReadsWritesAndFlushesIt) {
  ASSERT_OK(guest_.Boot(COptions().AddStorage("disk", disk_.Lend(true))));
  EXPECT_TRUE(guest_.Reads(1));
  EXPECT_EQ(guest_.Order(VIRTIO_BLK_T_OUT, 2), "0 0");
  EXPECT_EQ(disk_.bytes(), Scribble(kSectors, 2));
  EXPECT_EQ(guest_.Order(VIRTIO_BLK_T_FLUSH), "0 0");
  EXPECT_EQ(disk_.flushes, 1);
  EXPECT_EQ(guest_.Order(VIRTIO_BLK_T_WRITE_ZEROES), "0 0");
  EXPECT_EQ(disk_.bytes(), std::string(kSectors * 512, '\0'));

  disk_.error = EIO;
  EXPECT_EQ(guest_.Order(VIRTIO_BLK_T_OUT, 3), fmt::format("{} 0", VIRTIO_BLK_S_IOERR));
  kvmcore_bytes warnings = {};
  ASSERT_OK(Took(kvmcore_machine_take_warnings(guest_.get(), &warnings)));
  EXPECT_THAT(TakeText(warnings), HasSubstr(std::strerror(EIO)));

  EXPECT_EQ(disk_.loans, 1);
  guest_.Free();
  EXPECT_EQ(disk_.loans, 0);
}

TEST_F(CStorage, UnderAnOverlayItIsForkedSavedAndMoved) {
  ASSERT_OK(guest_.Boot(COptions().AddStorage("disk", disk_.Lend(false), ",overlay")));
  OwnScribe child;
  ASSERT_OK(child.Make({}, guest_.Forking()));
  guest_.Order(VIRTIO_BLK_T_OUT, 2);
  EXPECT_TRUE(child.Reads(1));

  ASSERT_OK(guest_.Save(snapshot_));
  const auto restoring = CMachine::Restoring(snapshot_);
  OwnScribe clone;
  EXPECT_THAT(clone.Make({}, restoring), FailsInC(KVMCORE_INVALID_ARGUMENT, "disk0"));
  MemoryStorage other(Scribble(kSectors, 9));
  EXPECT_THAT(clone.Make(COptions().AddStorage("disk", other.Lend(true)), restoring),
              FailsWith("another image"));
  ASSERT_OK(clone.Make(COptions().AddStorage("disk", disk_.Lend(false), ",overlay"), restoring));
  EXPECT_TRUE(clone.Reads(2));

  OwnScribe arrived;
  ASSERT_OK(Move(child, arrived, COptions().AddStorage("disk", disk_.Lend(false), ",overlay")));
  EXPECT_EQ(Must(child.Wait()), KVMCORE_END_STOPPED);
  EXPECT_TRUE(arrived.Reads(1));
  EXPECT_EQ(disk_.bytes(), Scribble(kSectors, 1));
}

TEST_F(CStorage, WrittenInPlaceItIsSavedWholeButNeitherForkedNorFilledByAMove) {
  ASSERT_OK(guest_.Boot(COptions().AddStorage("disk", disk_.Lend(true))));
  OwnScribe other;
  EXPECT_THAT(other.Make({}, guest_.Forking()), FailsWith("overlay"));
  EXPECT_THAT(Move(guest_, other, COptions().AddStorage("disk", disk_.Lend(true))),
              FailsWith("disk0"));

  ASSERT_OK(guest_.Save(snapshot_, {{"with-disks", "true"}}));
  guest_.Order(VIRTIO_BLK_T_OUT, 2);
  ASSERT_OK(other.Make({}, CMachine::Restoring(snapshot_)));
  EXPECT_TRUE(other.Reads(1));
}

TEST_F(CStorage, IsRefusedAndReleasedIfItCannotBeADisk) {
  MemoryStorage odd("not a sector");
  EXPECT_THAT(guest_.Boot(COptions().AddStorage("disk", odd.Lend(true))), FailsWith("512"));
  EXPECT_THAT(guest_.Boot(COptions().AddStorage("disk", disk_.Lend(false))), FailsWith(",overlay"));
  EXPECT_THAT(guest_.Boot(COptions().AddStorage("disk", disk_.Lend(true), ",bad")),
              FailsWith("bad"));
  EXPECT_EQ(odd.loans + disk_.loans, 0);
}

TEST_F(CStorage, ServesOneMachineAtATimeAsSwap) {
  MemoryStorage swap(std::string(32_MiB, '\0'));
  ASSERT_OK(
      guest_.Boot(COptions{{"memory-limit", "16M"}}.AddStorage("disk", disk_.Lend(false), ",ro")));
  COptions options;
  options.AddStorage("swap", swap.Lend(true));
  std::array<kvmcore_machine*, 2> twins = {};
  EXPECT_THAT(Took(kvmcore_machine_fork(guest_.get(), 2, options.get(), twins.data())),
              FailsInC(KVMCORE_INVALID_ARGUMENT, "swap"));

  OwnScribe first;
  OwnScribe second;
  ASSERT_OK(first.Make(options, guest_.Forking()));
  EXPECT_THAT(second.Make(options, guest_.Forking()), FailsInC(KVMCORE_INVALID_ARGUMENT, "swap"));
  first.Free();
  EXPECT_OK(second.Make(options, guest_.Forking()));
}

TEST_F(CStorage, ADisksDescriptorServesAChildButIsNotSaved) {
  const std::string path = files_.Write("disk", Scribble(kSectors, 1));
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::filesystem::remove(path);
  ASSERT_OK(guest_.Boot(COptions().AddFd("disk", file, ",overlay")));
  ASSERT_OK(guest_.Save(snapshot_));

  OwnScribe other;
  EXPECT_THAT(other.Make({}, CMachine::Restoring(snapshot_)),
              FailsInC(KVMCORE_INVALID_ARGUMENT, "disk0"));
  ASSERT_OK(other.Make(COptions().AddFd("disk", file), CMachine::Restoring(snapshot_)));
  ASSERT_OK(guest_.Make({}, other.Forking()));
  ASSERT_OK(other.Make({}, guest_.Forking()));
  EXPECT_TRUE(other.Reads(1));
}

TEST_F(CStorage, SuppliesARestoresPagesAndTakesItsSwap) {
  constexpr uint64_t kManySectors = 20_MiB / 512;
  const std::string disk = files_.Write("disk", Scribble(kManySectors, 1));
  COptions on_the_file = {{"disk", disk + ",ro"}};
  ASSERT_OK(guest_.Boot(on_the_file));
  const std::string sum = guest_.Order(VIRTIO_BLK_T_IN, 0, kManySectors);
  ASSERT_OK(guest_.Save(snapshot_, {{"raw", ""}}));
  MemoryStorage pages(ReadFile(snapshot_ + "/memory"));
  std::filesystem::remove(snapshot_ + "/memory");

  const std::string no_swap(32_MiB, '\0');
  MemoryStorage swap(no_swap);
  OwnScribe clone;
  ASSERT_OK(clone.Make(COptions{{"memory-limit", "16M"}}
                           .AddStorage("pages", pages.Lend(false))
                           .AddStorage("swap", swap.Lend(true)),
                       CMachine::Restoring(snapshot_)));
  const std::string again = files_.path() / "again";
  ASSERT_OK(clone.Save(again));  // Most of its pages are still only in the source.
  ASSERT_OK(guest_.Make({}, CMachine::Restoring(again)));
  EXPECT_EQ(guest_.Order(VIRTIO_BLK_T_IN, 0, kManySectors), sum);
  clone.Order(VIRTIO_BLK_T_OUT, 2,
              kManySectors);  // The disk refuses it, once the memory is written.
  EXPECT_TRUE(swap.bytes() != no_swap);
  EXPECT_TRUE(clone.Reads(1));

  pages.error = EIO;
  const absl::Status made =
      clone.Make(COptions().AddStorage("pages", pages.Lend(false)), CMachine::Restoring(snapshot_));
  EXPECT_THAT(made.ok() ? clone.Wait().status() : made, FailsWith(std::strerror(EIO)));
}

}  // namespace
}  // namespace kvmcore
