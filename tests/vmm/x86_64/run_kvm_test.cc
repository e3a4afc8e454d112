#include <fcntl.h>
#include <pty.h>
#include <sys/wait.h>
#include <termios.h>

#include "kvmcore/machine/host.h"
#include "support/files.h"
#include "support/kernels.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

std::vector<std::string> VmmRun(const std::string& guest, const std::string& cmdline = "-") {
  return {VmmPath(), "run", "--kernel", GuestPath(guest), "--cmdline", cmdline};
}

TEST(VmmRun, RunsWithStandardInputClosed) {
  const Outcome outcome = Execute(VmmRun("report", "x -- y"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::StartsWith("cmdline x -- y\n"));
  EXPECT_EQ(outcome.err, "");
}

TEST(VmmRun, PassesOnEveryByteOfRedirectedInput) {
  std::string text;
  for (int i = 0; text.size() < 10'000; ++i) text += std::to_string(i) + "\x1d\x03\r\n";
  const ScratchDirectory files;
  const Fd input(open(files.Write("input", text + ".").c_str(), O_RDONLY | O_CLOEXEC));
  const Outcome outcome = Process(VmmRun("echo"), input.get()).Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, ">" + text);
}

TEST(VmmRun, FailsIfItsOutputIsLost) {
  const Outcome outcome = Execute(
      {"sh", "-c", R"(exec "$0" run --kernel "$1" >/dev/full)", VmmPath(), GuestPath("counter")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("No space left"));
}

TEST(VmmRun, AnInternalErrorShowsTheVcpu) {
  const Outcome outcome = Execute(VmmRun("entry64", "64-bit"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "64-bit");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("vCPU 0: KVM internal error"), HasSubstr("rip=00000000d0000000")));
}

TEST(VmmRun, RefusesLinuxOnlyOnASoftwareBackend) {
  const ScratchDirectory files;
  const std::string kernel = files.Write("kernel", Patched<uint16_t>(FakeBzImage(), 0x600, 0x0b0f));
  const char* const ran = "triple fault";  // On the UD2 at its entry.
  EXPECT_THAT(Execute({VmmPath(), "run", "--kernel", kernel}).err,
              HasSubstr(ProbeHost().hardware_backed ? ran : "software backend"));
  EXPECT_THAT(Execute({VmmPath(), "run", "--kernel", kernel, "--allow-software-kvm"}).err,
              HasSubstr(ran));
}

TEST(CustomVmm, TheExampleRunsItsGuest) {
  EXPECT_EQ(Execute({KVMCORE_BINARY_DIR "/bin/custom_vmm"}).out, "Hello from a guest!\n");
}

TEST(VmmDoctor, ReportsThisHost) {
  const std::string slots = std::to_string(ProbeHost().max_slots);
  const Outcome text = Execute({VmmPath(), "doctor"});
  EXPECT_EQ(text.status, 0);
  EXPECT_THAT(text.out, AllOf(HasSubstr("slot limit   " + slots), HasSubstr("userfaultfd")));
  EXPECT_THAT(Execute({VmmPath(), "doctor", "--json"}).out, HasSubstr("\"max_slots\": " + slots));
}

struct TerminalTest : testing::Test {
  TerminalTest() {
    std::array<int, 2> ends{};
    MustSucceed(openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr), "openpty");
    keyboard = Fd(ends[0]);
    terminal = Fd(ends[1]);
  }
  bool IsRaw() const {
    termios mode{};
    MustSucceed(tcgetattr(terminal.get(), &mode), "tcgetattr");
    return (mode.c_lflag & (ICANON | ECHO | ISIG)) == 0;
  }
  void Type(std::string_view keys) const {
    MustSucceed(write(keyboard.get(), keys.data(), keys.size()), "write");
  }

  Fd keyboard;
  Fd terminal;
};

TEST_F(TerminalTest, KeysGoStraightToTheGuest) {
  Process vmm(VmmRun("echo"), terminal.get());
  vmm.AwaitOutput(">");
  EXPECT_TRUE(Eventually([&] { return IsRaw(); }));
  Type("a\x03\r.");
  EXPECT_EQ(vmm.Wait().out, ">a\x03\r");
  EXPECT_FALSE(IsRaw());
}

TEST_F(TerminalTest, TheEscapeKeyWorksWhenTheGuestReadsNothing) {
  Process vmm(VmmRun("counter"), terminal.get());
  vmm.AwaitOutput("counting");
  EXPECT_TRUE(Eventually([&] { return IsRaw(); }));
  Type(std::string(20'000, 'x') + "\x1d");
  EXPECT_EQ(vmm.Wait().status, 0);
  EXPECT_FALSE(IsRaw());
}

TEST_F(TerminalTest, FollowsJobControl) {
  Process vmm(VmmRun("counter"), terminal.get());
  vmm.AwaitOutput("counting");
  EXPECT_TRUE(Eventually([&] { return IsRaw(); }));
  kill(vmm.pid(), SIGTSTP);
  waitpid(vmm.pid(), nullptr, WUNTRACED);
  EXPECT_FALSE(IsRaw());
  kill(vmm.pid(), SIGCONT);
  EXPECT_TRUE(Eventually([&] { return IsRaw(); }));
}

TEST_F(TerminalTest, IsRestoredAfterAnError) {
  EXPECT_EQ(Process(VmmRun("entry64"), terminal.get()).Wait().out, "-");
  EXPECT_FALSE(IsRaw());
}

TEST_F(TerminalTest, IsRestoredWhenASignalKills) {
  for (const int signal : {SIGINT, SIGUSR1, SIGALRM}) {
    Process vmm(VmmRun("counter"), terminal.get());
    EXPECT_TRUE(Eventually([&] { return IsRaw(); }));
    kill(vmm.pid(), signal);
    EXPECT_EQ(vmm.Wait().status, 128 + signal);
    EXPECT_FALSE(IsRaw());
  }
}

}  // namespace
}  // namespace kvmcore
