// One guest through paging under a limit, hotplug, I/O, pauses, snapshots, kills, a full disk,
// forks, migrations and a store, for SOAK_SECONDS or a few rounds.
#include <sys/mount.h>
#include <sys/prctl.h>

#include <random>

#include "soak/disks.h"
#include "soak/footprint.h"
#include "soak/forks.h"
#include "soak/guest.h"
#include "soak/moves.h"
#include "soak/store.h"
#include "support/linux.h"

namespace kvmcore::soak {
namespace {

namespace fs = std::filesystem;

// Of the memory and both disks together. Each layer is under half of the one below, and between two
// forks this guest rewrites tens of MiB of memory and much of its data disk.
constexpr size_t kMostLayers = 16;

class Soak : public testing::Test {
 protected:
  Soak() {
    fs::create_directory(Path("small"));
    MustSucceed(mount("t", Path("small").c_str(), "tmpfs", 0, "size=256k"), "mount");
    // Or `vmm`'s stacks and heap would grow by 2 MiB at a time.
    MustSucceed(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "prctl");
    const LinuxGuest guest = {.cpus = 2,
                              .cmdline = "root=/dev/vda rw memhp_default_state=online_movable"};
    const Words devices = Joined(disks_.FlagsForBoot(), {"--hotplug-memory", "1G", "--balloon"});
    vmm_ = std::make_unique<Vmm>(Limited(guest.Command(devices)));
    vmm_->process().AwaitOutput("ready");
  }
  ~Soak() override {
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    umount(Path("small").c_str());
  }

  std::chrono::seconds elapsed() const {
    return duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start_);
  }

  void Round(bool kill) {
    const uint64_t plugged = random_() % 3 * 128;
    Log(fmt::format("round {}, with {} MiB plugged", round_, plugged));
    vmm_->Ctl({"resize", std::to_string(plugged)});
    vmm_->Ctl({"limit", std::to_string(56 + random_() % 40)});
    vmm_->Check();
    for (int pause = 0; pause < 5; ++pause) {
      vmm_->Ctl({"pause"});
      vmm_->Ctl({"resume"});
    }

    // These come before the save, since a diff must be complete after each.
    if (!disks_.are_plain()) {
      Log("fork");
      forks_.Fork(*vmm_);
    }
    Log("failed move");
    moves_.Fail(*vmm_);
    Log("save");
    EXPECT_THAT(Execute(vmm_->CtlCommand({"snapshot", Path("small/saved")})).err,
                HasSubstr("No space left"));

    const std::string saved = PauseAndSave();
    Log("push");
    if (round_ % 4 == 0) store_.KillAPush(saved);
    store_.Push(saved);
    if (kill) KillAndRestore(saved);
    Log("check");
    vmm_->Ctl({"resume"});
    vmm_->Check();

    AwaitPlugged(plugged);
    if (round_ >= 2) fs::remove_all(Path(std::to_string(round_ - 2)));
    ++round_;
  }

  // Through three new processes. Each way in turn comes last, and so has the rounds that follow.
  // The next snapshot must be a full one.
  void Travel() {
    std::array ways = {&Soak::MoveByPreCopy, &Soak::MoveByPostCopy, &Soak::GoThroughTheStore};
    std::ranges::rotate(ways, ways.begin() + journeys_++ % ways.size());
    for (const auto way : ways) {
      (this->*way)();
      vmm_->Check();
    }
  }

  Footprint Measure() {
    const Footprint now = MeasureAtRest(*vmm_, forks_.files_of_latest_child());
    Log(fmt::format("own memory {} KiB, {} descriptors, and {} of the latest fork's layers",
                    now.bytes / 1024, now.files.size(), now.layers));
    return now;
  }

  void Finish() {
    EXPECT_GT(vmm_->Get("/kvmcore/stats", "evicted"), 0);
    vmm_->Stop();
    store_.ExpectToEndEmpty();
    Log(fmt::format("{} rounds, {} kills", round_, kills_));
    for (const std::string& line : {forks_.Summary(), moves_.Summary(), store_.Summary()})
      Log(line);
  }

 private:
  std::string Path(const std::string& name) const { return files_.path() / name; }

  void Log(const std::string& text) const {
    std::cout << fmt::format("{:>5} s  {}\n", elapsed().count(), text) << std::flush;
  }

  // Even rounds take a full snapshot and odd ones a diff, in a format of chance.
  std::string PauseAndSave() {
    std::string saved = Path(std::to_string(round_));
    Words save = {"snapshot", saved};
    if (random_() % 2 == 0) save.emplace_back("--raw");
    if (round_ % 2 == 1) save.emplace_back("--diff");
    vmm_->Ctl({"pause"});
    vmm_->Ctl(save);
    return saved;
  }

  // While it runs on, or while it writes the same snapshot again.
  void KillAndRestore(const std::string& saved) {
    Log("kill and restore");
    if (disks_.are_plain()) fs::copy_file(disks_.data_image(), Path("copy"));
    const Words work = ++kills_ % 2 == 0 ? Words{"resume"} : Words{"snapshot", saved};
    const Process busy(vmm_->CtlCommand(work));
    std::this_thread::sleep_for(std::chrono::milliseconds(500 + random_() % 4000));
    vmm_->Kill();
    if (disks_.are_plain()) fs::rename(Path("copy"), disks_.data_image());
    EXPECT_EQ(Execute({VmmPath(), "snapshot", "verify", saved}).out, "the snapshot is intact\n");
    vmm_ = std::make_unique<Vmm>(Limited({VmmPath(), "restore", saved}));
  }

  // Linux waits 50 seconds and more before it tries again to unplug what was busy.
  void AwaitPlugged(uint64_t mebibytes) const {
    for (int tries = 0; vmm_->Get("/hotplug/memory", "plugged_size_mib") != mebibytes; ++tries) {
      ASSERT_LT(tries, 400);
      sleep(1);
    }
  }

  void MoveByPreCopy() {
    Log("move by pre-copy");
    vmm_ = moves_.Move(*vmm_, Moves::Way::kPreCopy);
  }

  void MoveByPostCopy() {
    Log("move by post-copy");
    vmm_ = moves_.Move(*vmm_, Moves::Way::kPostCopy);
  }

  void GoThroughTheStore() {
    Log("restore from the store");
    vmm_->Ctl({"pause"});
    vmm_->Ctl({"snapshot", Path("whole"), "--with-disks"});
    vmm_->Stop();
    store_.Push(Path("whole"));
    fs::remove_all(Path("whole"));
    disks_.NoteStored();
    vmm_ = store_.RestoreTheLatest();
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const ScratchDirectory files_{kDiskDirectory};
  Disks disks_;
  Forks forks_;
  Moves moves_{disks_};
  Store store_;
  std::unique_ptr<Vmm> vmm_;
  std::mt19937 random_{1};
  int round_ = 0;
  int kills_ = 0;
  size_t journeys_ = 0;
};

// In the first third every round has a kill, and the guest travels after every other. One process
// then lasts for the rest, and must not grow.
TEST_F(Soak, LongKeepsItsDataAndStaysFlat) {
  const char* const setting = std::getenv("SOAK_SECONDS");
  const std::chrono::seconds length(std::stoi(setting ? setting : "0"));
  const auto goes_on = [&](int done, int least, std::chrono::seconds until) {
    return !HasFailure() && (done < least || elapsed() < until);
  };
  for (int journeys = 0; goes_on(journeys, 1, length / 3); ++journeys) {
    Round(/*kill=*/true);
    Round(/*kill=*/true);
    Travel();
  }
  for (int round = 0; goes_on(round, 2, {}); ++round) Round(/*kill=*/false);
  const Footprint first = Measure();
  for (int round = 0; goes_on(round, 2, length); ++round) {
    Round(/*kill=*/false);
    const Footprint now = Measure();
    EXPECT_LT(now.bytes - first.bytes, int64_t{4_MiB});
    EXPECT_THAT(now.files, testing::SizeIs(first.files.size()));
    EXPECT_LE(now.layers, kMostLayers);
  }
  Finish();
}

}  // namespace
}  // namespace kvmcore::soak
