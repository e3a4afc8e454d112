// One guest through paging under a limit, hotplug, I/O, pauses, snapshots, kills and a full disk,
// for SOAK_SECONDS or a few rounds. All the while it checks what it writes to memory and to disk.
#include <sys/mount.h>
#include <sys/prctl.h>

#include <future>
#include <random>

#include "support/api.h"
#include "support/linux.h"
#include "support/root_disk.h"

namespace kvmcore {
namespace {

namespace fs = std::filesystem;

// Answers each line of input once both loops have gone round again.
constexpr auto kSoakScript = R"sh(
mkdir /tmp; mount -t tmpfs t /tmp; mount -o remount,ro /; cd /tmp
head -c 65536 /dev/urandom >noise
for i in $(seq 128); do echo $i; cat noise; done >kept; md5sum kept >sum
while :; do
  memcheck 24 | grep -q ' 0 wrong' && md5sum -cs sum || touch wrong
  touch memory.done
done &
disk() { dd bs=64k count=1 status=none "$@"; }
block() { (echo $1; cat noise) | head -c 65536; }
i=0; while :; do
  block $i >new; disk if=new of=/dev/vdb seek=$((i % 16)) oflag=direct || touch wrong
  block $((i - 15)) >old
  [ $i -lt 15 ] || disk if=/dev/vdb skip=$(((i + 1) % 16)) iflag=direct | cmp -s - old || touch wrong
  i=$((i + 1)); touch disk.done; sleep 0.05
done &
echo ready
while read -r round; do
  rm -f ./*.done; until [ -e memory.done ] && [ -e disk.done ]; do sleep 0.2; done
  echo "round $round: $(ls wrong 2>/dev/null; dmesg -r | grep '^<[0-3]')."
done
)sh";

class Soak : public testing::Test {
 protected:
  struct Footprint {
    int64_t bytes;
    int64_t descriptors;
  };

  Soak() {
    std::array<int, 2> ends{};
    MustSucceed(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    console_ = {Fd(ends[0]), Fd(ends[1])};
    fs::create_directory(Path("small"));
    MustSucceed(mount("t", Path("small").c_str(), "tmpfs", 0, "size=256k"), "mount");
    // Or `vmm`'s stacks and heap would grow by 2 MiB at a time.
    MustSucceed(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "prctl");
    Start(LinuxGuest{.cpus = 2, .cmdline = "root=/dev/vda rw memhp_default_state=online_movable"}
              .Command({"--disk", root_.path(), "--disk", data_, "--hotplug-memory", "1G",
                        "--balloon"}));
    vmm_->process.AwaitOutput("ready");
  }
  ~Soak() override {
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    umount(Path("small").c_str());
  }

  // Even rounds take a full snapshot and odd ones a diff, in a format of chance.
  void Round(bool kill) {
    const uint64_t plugged = random_() % 3 * 128;
    Ctl({"resize", std::to_string(plugged)});
    Ctl({"limit", std::to_string(56 + random_() % 40)});
    Check();
    for (int pause = 0; pause < 5; ++pause) {
      Ctl({"pause"});
      Ctl({"resume"});
    }
    EXPECT_THAT(vmm_->Ctl({"snapshot", Path("small/saved")}).err, HasSubstr("No space left"));

    std::vector<std::string> save = {"snapshot", Path(std::to_string(round_))};
    if (random_() % 2 == 0) save.emplace_back("--raw");
    if (round_ % 2 == 1) save.emplace_back("--diff");
    Ctl({"pause"});
    Ctl(save);
    if (kill) KillAndRestore(save[1]);
    Ctl({"resume"});
    Check();
    // Linux waits 50 seconds and more before it tries again to unplug what was busy.
    for (int tries = 0; vmm_->Get("/hotplug/memory", "plugged_size_mib") != plugged; ++tries) {
      ASSERT_LT(tries, 400);
      sleep(1);
    }
    if (round_ >= 2) fs::remove_all(Path(std::to_string(round_ - 2)));
    ++round_;
  }

  // Beyond the guest's pages, and at rest.
  Footprint Measure() {
    Ctl({"pause"});
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const pid_t pid = vmm_->process.pid();
    // First, while no client is connected. The working set's goes in its own time.
    const int64_t descriptors = std::ranges::count_if(
        fs::directory_iterator(fmt::format("/proc/{}/fd", pid)), [](auto& fd) {
          std::error_code closed;
          return fs::read_symlink(fd, closed).extension() != ".partial";
        });
    const uint64_t bytes =
        ProcessBytes(pid, "RssAnon") - vmm_->Get("/kvmcore/stats", "resident_bytes");
    Ctl({"resume"});
    return {static_cast<int64_t>(bytes), descriptors};
  }

  void Finish() {
    EXPECT_GT(vmm_->Get("/kvmcore/stats", "evicted"), 0);
    Ctl({"stop"});
    const Outcome outcome = vmm_->process.Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::cout << round_ << " rounds, " << kills_ << " kills\n";
  }

 private:
  std::string Path(const std::string& name) const { return root_.files.path() / name; }

  void Start(std::vector<std::string> command) {
    command.insert(command.end(), {"--memory-limit", "80M"});
    vmm_ = std::make_unique<ServedVmm>(command, console_[0].get());
  }

  void Ctl(const std::vector<std::string>& words) const {
    const Outcome outcome = vmm_->Ctl(words);
    if (outcome.status != 0) throw std::runtime_error(words[0] + ": " + outcome.err);
  }

  void Check() {
    const std::string line = fmt::format("{}\n", ++checks_);
    MustSucceed(write(console_[1].get(), line.data(), line.size()), "write");
    const std::string start = fmt::format("round {}: ", checks_);
    ASSERT_EQ(vmm_->process.AwaitLine(start), start + ".\r");
  }

  // While it runs on, or while it writes the same snapshot again.
  void KillAndRestore(const std::string& saved) {
    fs::copy_file(data_, Path("copy"), fs::copy_options::overwrite_existing);
    const Process busy(
        ++kills_ % 2 == 0
            ? std::vector<std::string>{VmmPath(), "ctl", "--api-sock", vmm_->socket, "resume"}
            : std::vector<std::string>{VmmPath(), "ctl", "--api-sock", vmm_->socket, "snapshot",
                                       saved});
    std::this_thread::sleep_for(std::chrono::milliseconds(500 + random_() % 4000));
    vmm_.reset();
    fs::rename(Path("copy"), data_);
    EXPECT_EQ(Execute({VmmPath(), "snapshot", "verify", saved}).out, "the snapshot is intact\n");
    Start({VmmPath(), "restore", saved});
  }

  const RootDisk root_{kSoakScript};
  const std::string data_ = root_.files.Write("data", std::string(1_MiB, '\0'));
  std::array<Fd, 2> console_;
  std::unique_ptr<ServedVmm> vmm_;
  std::mt19937 random_{1};
  int round_ = 0;
  int checks_ = 0;
  int kills_ = 0;
};

// Every round of the first third has a kill. One process then lasts for the rest, and must not
// grow.
TEST_F(Soak, LongKeepsItsDataAndStaysFlat) {
  const char* const setting = std::getenv("SOAK_SECONDS");
  const std::chrono::seconds length(std::stoi(setting ? setting : "0"));
  const auto start = std::chrono::steady_clock::now();
  const auto goes_on = [&](int round, int least, std::chrono::seconds until) {
    return !HasFailure() && (round < least || std::chrono::steady_clock::now() < start + until);
  };
  for (int round = 0; goes_on(round, 2, length / 3); ++round) Round(/*kill=*/true);
  for (int round = 0; goes_on(round, 2, {}); ++round) Round(/*kill=*/false);
  const Footprint first = Measure();
  for (int round = 0; goes_on(round, 2, length); ++round) {
    Round(/*kill=*/false);
    const Footprint now = Measure();
    std::cout << "Own memory " << now.bytes / 1024 << " KiB, " << now.descriptors
              << " descriptors\n"
              << std::flush;
    EXPECT_LT(now.bytes - first.bytes, int64_t{4_MiB});
    EXPECT_EQ(now.descriptors, first.descriptors);
  }
  Finish();
}

}  // namespace
}  // namespace kvmcore
