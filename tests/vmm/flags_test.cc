#include "support/cap.h"
#include "support/files.h"
#include "support/kernels.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

void ExpectRefusal(std::vector<std::string> arguments, int status, const std::string& cause) {
  arguments.insert(arguments.begin(), VmmPath());
  const Outcome outcome = Execute(arguments);
  EXPECT_EQ(outcome.status, status) << cause;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, AllOf(testing::MatchesRegex("vmm: [^\n]*\n"), HasSubstr(cause)));
}

TEST(Flags, AWrongCallGetsOneLineAndStatusTwo) {
  ExpectRefusal({}, 2, "subcommand");
  ExpectRefusal({"--log-path", "\xff"}, 2, "must be UTF-8");
  ExpectRefusal({"--no-api"}, 2, "--config-file");
  ExpectRefusal({"ctl", "pause"}, 2, "--api-sock is required");
  ExpectRefusal({"restore", "a", "--eager", "--memory-limit", "1G"}, 2, "excludes");
  ExpectRefusal({"ru\nn"}, 2, "ru?n");
  ExpectRefusal({"run"}, 2, "--kernel is required (see vmm run --help)");
  ExpectRefusal({"run", "--kernel", "k", "--initrd", ""}, 2, "--initrd: the file name is empty");
  ExpectRefusal({"run", "--kernel", "k", "--memory", "4097G"}, 2, "4097G is not between");
  for (const char* cpus : {"0", "256", "-1", "two", "0x10", "0300", "4294967297"}) {
    ExpectRefusal({"run", "--kernel", "k", "--cpus", cpus}, 2, "--cpus");
  }
  ExpectRefusal({"run", "--kernel", "k", "--memory", "99999999999999G"}, 2, "too large");
  ExpectRefusal({"run", "--kernel", "k", "--memory", "536870912"}, 2, "a bare number is MiB");
  ExpectRefusal({"run", "--kernel", "k", "--memory", "lots"}, 2, "not a size");
}

TEST(Flags, ASandboxesAreCheckedBeforeAnyWork) {
  ExpectRefusal({"run", "--kernel", "k", "--", "ls"}, 2, "--root");
  ExpectRefusal({"run", "--kernel", "k", "--env", "A=1"}, 2, "--root");
  ExpectRefusal({"run", "--root", "r", "--env", "=1"}, 2, "NAME=VALUE");
  ExpectRefusal({"run", "--root", "r", "--share", "a:b"}, 2, "DIR:/PATH");
  ExpectRefusal({"run", "--root", "r", "--share", "a:/"}, 1, "below the guest's root");
  ExpectRefusal({"run", "--root", "r", "--hostname", "a b"}, 1, "'a b'");
  ExpectRefusal({"run", "--root", "r", "--on-reboot", "restart"}, 2, "--on-reboot");
  ExpectRefusal({"restore", "a", "--timeout", "1s"}, 2, "a command");
  ExpectRefusal({"exec", "--api-sock", "none"}, 2, "command");
  ExpectRefusal({"exec", "--api-sock", "none", "--", "ls"}, 1, "'none'");
  ExpectRefusal({"cp", "--api-sock", "none", "a", "b"}, 2, "colon");
  const ScratchDirectory images;
  ExpectRefusal({"run", "--root", "r", "--image-dir", images.path()}, 1, "vmm setup");
}

TEST(Flags, ADetachedRunStillReportsAFailureToStart) {
  const ScratchDirectory files;
  const std::string socket = files.path() / "api";
  ExpectRefusal({"run", "--kernel", "k", "--detach"}, 2, "--api-sock");
  ExpectRefusal({"run", "--kernel", "k", "--detach", "--api-sock", socket, "--cpus", "0"}, 2,
                "--cpus");
  ExpectRefusal({"restore", "none", "--detach", "--api-sock", socket}, 1, "none");
}

TEST(Flags, AMigrationsAddressTimesAndTlsAreCheckedFirst) {
  const auto expect = [](std::vector<std::string> flags, const std::string& cause) {
    flags.insert(flags.begin(), {"ctl", "--api-sock", "none", "migrate"});
    ExpectRefusal(flags, 2, cause);
  };
  for (const char* address : {"7000", "127.0.0.1", "a:port", "a:65536", "http://a:1", "tcp:a"}) {
    expect({address}, "expected HOST:PORT");
  }
  expect({"::1:7000"}, "brackets");
  expect({":7000", "--insecure"}, "needs a host");
  for (const char* address : {"127.0.0.1:1", "[::1]:1", "tcp://localhost:1"}) {
    expect({address}, "or else --insecure");
  }
  expect({"127.0.0.1:1", "--tls-cert", "a"}, "requires");
  expect({"./a:1", "--tls-cert", "a", "--tls-key", "a", "--tls-ca", "a"}, "takes no TLS");
  for (const char* time : {"50", "-1s", "25h", "inf", "soon"}) {
    expect({"a", "--max-pause", time}, "such as 50ms");
  }
  expect({"a", "--max-pause", "0 MS"}, "needs --post-copy");
  ExpectRefusal({"receive", "--listen", "127.0.0.1:0", "--tls-cert", "none", "--tls-key", "none",
                 "--tls-ca", "none"},
                1, "certificate 'none': No such file");
}

TEST(Flags, ABadGuestGetsOneLineAndStatusOne) {
  const ScratchDirectory files;
  const std::string kernel =
      files.Write("a kernel, copied", kOnArm64 ? FakeArm64Image() : FakeBzImage());
  ExpectRefusal({"run", "--kernel", files.path() / "none"}, 1, "No such file");
  ExpectRefusal({"run", "--kernel", kernel, "--initrd", files.path() / "none"}, 1, "initrd");
  ExpectRefusal({"run", "--kernel", kernel, "--memory", "20"}, 1, "at least 24 MiB");
  ExpectRefusal({"run", "--kernel", kernel, "--memory", "24", "--initrd", kernel}, 1, "not fit");
  ExpectRefusal({"run", "--kernel", kernel, "--cmdline", std::string(2048, 'x')}, 1,
                "takes at most");
}

TEST(Flags, ABadDeviceIsNamed) {
  const Cap cap;
  const auto expect = [](std::vector<std::string> flags, int status, const std::string& cause) {
    flags.insert(flags.begin(), {"run", "--kernel", "k"});
    ExpectRefusal(flags, status, cause);
  };
  expect({"--disk", ",ro"}, 2, "--disk: the file name is empty");
  const ScratchDirectory files;
  expect({"--disk", files.Write("image", "")}, 2, "is empty; give it a size");
  expect({"--disk", "[a,b]"}, 1, "cannot open disk '[a,b]' for writing");
  expect({"--disk", "none,RO"}, 1, "cannot open disk 'none' for reading");
  expect({"--net", "bridge"}, 2, "expected user or tap=NAME, not 'bridge'");
  expect({"--net", "tap=a,forward=1:2"}, 2, "expected mac=");
  expect({"--net", "user,mac=02:00"}, 2, "a MAC address");
  for (const std::string ports : {"22", "0:22", "22:65536", "a:b:1:2", ""}) {
    expect({"--net", "user,forward=" + ports}, 2, "HOST_PORT:GUEST_PORT");
  }
  std::vector<std::string> many = {"--cmdline", "quiet pci=off"};
  many.insert(many.end(), 33, "--net=user");
  expect(many, 1, fmt::format("at most {} devices on MMIO, not 33", kOnArm64 ? 32 : 18));
}

TEST(Flags, HelpNamesTheEscapeKey) {
  const Outcome outcome = Execute({VmmPath(), "run", "--help"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("Ctrl-]"));
}

}  // namespace
}  // namespace kvmcore
