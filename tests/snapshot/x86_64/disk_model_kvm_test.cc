// A guest writes, clears and flushes at random while its `vmm` is saved, restored and killed. Its
// disk must always agree with a plain array of bytes.
#include <csignal>
#include <random>

#include "support/cache.h"
#include "support/disks.h"
#include "support/scribe.h"

namespace kvmcore {
namespace {

class DiskModel : public testing::TestWithParam<int> {
 protected:
  static constexpr uint64_t kSectors = 3_MiB / 512 + 3;  // It ends within a block.

  // The base has holes. With an odd seed it is a compressed qcow2 image.
  DiskModel() {
    std::string contents = Scribble(kSectors, 1);
    contents.replace(1_MiB, 1_MiB, 1_MiB, '\0');
    shelf_.directory.Write("raw", contents);
    RunIn(shelf_.directory.path(), GetParam() % 2 == 1 ? "qemu-img convert -c -O qcow2 raw base"
                                                       : "cp --sparse=always raw base");
    base_bytes_ = ReadFile(Path("base"));
    kept_ = {.path = Path("base"), .overlay = true, .overlay_path = NewPath()};
    flushed_ = contents;
    Boot(contents);
  }

  void TakeAStep() {
    using Step = void (DiskModel::*)();
    constexpr auto kSteps = std::to_array<Step>(
        {&DiskModel::Write, &DiskModel::Clear, &DiskModel::Read, &DiskModel::Flush,
         &DiskModel::Save, &DiskModel::Restore, &DiskModel::Fork, &DiskModel::Kill});
    std::discrete_distribution<size_t> chances = {48, 15, 11, 6, 9, 4, 4, 3};
    std::invoke(kSteps[chances(random_)], this);
  }

  void CheckEverything() {
    EXPECT_TRUE(guest_->Agrees());
    EXPECT_TRUE(ReadFile(Path("base")) == base_bytes_);
    ASSERT_THAT(saves_, Not(IsEmpty()));
    for (const Saved& saved : saves_) {
      Vmm({"snapshot", "verify", saved.path});
      EXPECT_TRUE(Exported(saved.path) == saved.contents) << saved.path;
    }
    const std::string merged = NewPath();
    Vmm({"snapshot", "merge", saves_.back().path, merged});
    for (const Saved& saved : saves_) std::filesystem::remove_all(saved.path);
    EXPECT_TRUE(Exported(merged) == saves_.back().contents);
  }

 private:
  struct Saved {
    std::string path;
    std::string contents;
  };

  uint64_t Below(uint64_t limit) { return random_() % limit; }
  std::string Path(const std::string& name) const { return shelf_.directory.path() / name; }
  std::string NewPath() { return Path(std::to_string(++names_)); }

  // In sectors. Half of them are whole blocks.
  Extent SomeSectors() {
    const uint64_t unit = Below(2) == 0 ? 1 : 8;
    const uint64_t first = Below(10) == 0 ? kSectors - 1 - Below(20) : Below(kSectors);
    const uint64_t start = AlignDown(first, unit);
    const uint64_t most = Below(5) == 0 ? 200 : 5;
    return {.offset = start, .size = std::min(unit * (1 + Below(most)), kSectors - start)};
  }

  static void Vmm(std::vector<std::string> words) {
    words.insert(words.begin(), VmmPath());
    const Outcome outcome = Execute(words);
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
  }

  std::string Exported(const std::string& snapshot) {
    const std::string file = NewPath();
    Vmm({"snapshot", "export-disk", snapshot, file});
    return ReadFile(file);
  }

  void Boot(const std::string& contents) {
    const std::string disk = kept_.path.native() + ",overlay=" + kept_.overlay_path.native();
    std::vector<std::string> command = Scribe::Booting(disk);
    command.insert(command.end(), {"--cache-dir", cache_.directory.path()});
    guest_.reset();
    guest_ = std::make_unique<Scribe>(command, contents);
    has_a_parent_ = false;
    ASSERT_TRUE(guest_->Agrees());
  }

  void Write() {
    const Extent sectors = SomeSectors();
    guest_->Write(sectors.offset, sectors.size, random_());
  }
  void Clear() {
    const Extent sectors = SomeSectors();
    const uint32_t type = Below(2) == 0 ? VIRTIO_BLK_T_DISCARD : VIRTIO_BLK_T_WRITE_ZEROES;
    guest_->Clear(type, sectors.offset, sectors.size);
  }
  void Read() {
    const Extent sectors = SomeSectors();
    ASSERT_TRUE(guest_->Agrees(sectors.offset, sectors.size));
  }
  void Flush() {
    guest_->Flush();
    flushed_ = guest_->expected;
  }

  void Save() {
    saves_.push_back({.path = NewPath(), .contents = guest_->expected});
    std::vector<std::string> words = {"snapshot", saves_.back().path};
    if (has_a_parent_ && Below(4) != 0) words.emplace_back("--diff");
    if (Below(4) == 0) words.emplace_back("--raw");
    if (Below(3) == 0) words.emplace_back("--live");
    if (Below(8) == 0) words.emplace_back("--with-disks");
    const Outcome outcome = guest_->vmm.Ctl(words);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    has_a_parent_ = true;
    flushed_ = guest_->expected;
  }

  // Any earlier snapshot, and sometimes with an overlay that is kept.
  void Restore() {
    if (saves_.empty()) return;
    const Saved& saved = saves_[Below(saves_.size())];
    std::vector<std::string> command = {VmmPath(), "restore", saved.path, "--cache-dir",
                                        cache_.directory.path()};
    if (Below(4) == 0) command.insert(command.end(), {"--memory-limit", "32M"});
    is_kept_ = Below(2) == 0;
    if (is_kept_) {
      kept_ = Must(Snapshot::Open(SnapshotFiles::In(saved.path))).config().disks[0];
      kept_.overlay_path = NewPath();
      command.insert(command.end(), {"--disk", ",overlay=" + kept_.overlay_path.native()});
    }
    guest_.reset();
    guest_ = std::make_unique<Scribe>(command, saved.contents);
    has_a_parent_ = true;
    flushed_ = saved.contents;
    ASSERT_TRUE(guest_->Agrees());
  }

  // It goes on with either the parent or the child.
  void Fork() {
    const std::vector<std::string> command = {VmmPath(),     "fork",
                                              "--api-sock",  guest_->vmm.socket,
                                              "--cache-dir", cache_.directory.path()};
    auto child = std::make_unique<Scribe>(command, guest_->expected);
    ASSERT_TRUE(child->Agrees());
    if (Below(2) == 0) return;
    guest_ = std::move(child);
    is_kept_ = false;
    has_a_parent_ = false;
  }

  // Each block is then as it was at the last flush, or as it was last written.
  void Kill() {
    if (!is_kept_) {
      Restore();
      return;
    }
    kill(guest_->vmm.process.pid(), SIGKILL);
    guest_->vmm.process.Wait();
    AwaitUnlocked();
    const std::string left = ReadDisk(kept_);
    for (size_t at = 0; at < left.size(); at += kDiskBlockSize) {
      const std::string block = left.substr(at, kDiskBlockSize);
      ASSERT_TRUE(block == flushed_.substr(at, kDiskBlockSize) ||
                  block == guest_->expected.substr(at, kDiskBlockSize))
          << at;
    }
    flushed_ = left;
    Boot(left);
  }

  void AwaitUnlocked() const {
    ASSERT_TRUE(Eventually([&] { return OpenBackend(kept_).ok(); }));
  }

  const SnapshotShelf shelf_;
  const ScratchCache cache_;
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
  int names_ = 0;
  std::string base_bytes_;
  DiskConfig kept_;
  bool is_kept_ = true;  // Whether that is the present overlay.
  std::string flushed_;
  std::vector<Saved> saves_;
  bool has_a_parent_ = false;
  std::unique_ptr<Scribe> guest_;
};

TEST_P(DiskModel, AgreesWithAnArrayOfBytes) {
  for (int step = 0; step < 200; ++step) ASSERT_NO_FATAL_FAILURE(TakeAStep()) << "step " << step;
  CheckEverything();
}

TEST_P(DiskModel, LongAgreesForThousandsOfSteps) {
  for (int step = 0; step < 3000; ++step) ASSERT_NO_FATAL_FAILURE(TakeAStep()) << "step " << step;
  CheckEverything();
}

INSTANTIATE_TEST_SUITE_P(Seed, DiskModel, testing::Values(1, 2));

}  // namespace
}  // namespace kvmcore
