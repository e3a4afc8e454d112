// A release's `vmm` saves a running Debian guest, and today's goes on with it. This needs the lab.
#include "released/release.h"
#include "support/api.h"
#include "support/linux.h"
#include "support/pipe.h"

namespace kvmcore {
namespace {

// A `vmm` whose guest is at its shell.
class ShellVmm {
 public:
  explicit ShellVmm(const std::vector<std::string>& command) : vmm(command, input_.reader.get()) {}

  // Returns the words that `command` prints.
  std::string Run(const std::string& command) {
    const std::string mark = fmt::format("answer-{}: ", ++commands_);
    input_.Write(fmt::format("echo answer-$(({})): $({}).\n", commands_, command));
    const std::string line = vmm.process.AwaitLine(mark);
    return line.substr(mark.size(), line.rfind('.') - mark.size());
  }

 private:
  const Pipe input_;
  int commands_ = 0;

 public:
  ServedVmm vmm;
};

class ReleasedLinux : public testing::TestWithParam<std::string> {
 protected:
  std::string Path(const std::string& name) const { return files_.path() / name; }

  // The guest notes the name of each snapshot just before it is taken.
  void SaveWithTheRelease() {
    std::vector<std::string> command = LinuxGuest{.cpus = 2}.Command(
        {"--transport", GetParam(), "--disk", files_.Write("disk", "on-the-disk") + ",ro", "--net",
         "user", "--vsock", Path("vsock"), "--entropy", "--balloon", "--hotplug-memory", "1G"});
    command[0] = ReleasedVmm();
    ShellVmm guest(command);
    noise_ = guest.Run("head -c 1000000 /dev/urandom >/noise; md5sum </noise");
    const auto save = [&](const std::string& name, std::vector<std::string> flags) {
      guest.Run(fmt::format("echo {} >>/names", name));
      flags.insert(flags.begin(), {"snapshot", Path(name)});
      ASSERT_EQ(guest.vmm.Ctl(flags).status, 0);
    };
    save("raw", {"--raw"});
    save("packed", {});
    save("raw-diff", {"--diff", "--raw"});
    save("diff", {"--diff"});

    guest.Run("echo route >>/names");
    ASSERT_OK(guest.vmm.Call("PUT", "/snapshot/create",
                             fmt::format(R"({{"snapshot_path": "{0}/state", "snapshot_type": "Diff",
                                             "mem_file_path": "{0}/memory"}})",
                                         Path("route"))));
  }

  void ExpectItToGoOn(const std::string& name, const std::string& names) const {
    SCOPED_TRACE(name);
    EXPECT_EQ(Execute({VmmPath(), "snapshot", "verify", Path(name)}).status, 0);
    ShellVmm guest({VmmPath(), "restore", Path(name)});
    EXPECT_EQ(guest.Run("sleep 0.1; cat /names"), names);
    EXPECT_EQ(guest.Run("md5sum </noise"), noise_);
    EXPECT_EQ(guest.Run("head -c 11 /dev/vda; echo; head -c 9 /dev/hwrng | wc -c"),
              "on-the-disk 9");
    guest.Run("sh -c 'sleep 5; reboot -f' >/dev/null &");
    EXPECT_EQ(guest.vmm.Ctl({"snapshot", Path(name + "-today"), "--diff"}).status, 0);
  }

  const ScratchDirectory files_{kDiskDirectory};
  std::string noise_;
};

TEST_P(ReleasedLinux, EachKindOfSnapshotGoesOn) {
  SaveWithTheRelease();
  ExpectItToGoOn("raw", "raw");
  ExpectItToGoOn("packed", "raw packed");
  ExpectItToGoOn("diff", "raw packed raw-diff diff");
  ExpectItToGoOn("route", "raw packed raw-diff diff route");

  // A diff of today's on the release's chain. The release could not end this guest's reboot.
  const Outcome rebooted = Execute({VmmPath(), "restore", Path("diff-today")});
  EXPECT_THAT(rebooted.out, HasSubstr("Restarting system"));
  EXPECT_EQ(rebooted.status, 0);
}

INSTANTIATE_TEST_SUITE_P(Transports, ReleasedLinux, testing::Values("pci", "mmio"));

}  // namespace
}  // namespace kvmcore
