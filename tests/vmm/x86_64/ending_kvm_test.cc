// How a run of `vmm` ends, also when it is stuck.
#include <sys/stat.h>

#include <csignal>

#include "support/api.h"
#include "support/pipe.h"

namespace kvmcore {
namespace {

std::vector<std::string> StopGuest(const std::string& way) {
  return {VmmPath(), "run", "--kernel", GuestPath("stop"), "--cmdline", way};
}

std::string MakeFifo(const ScratchDirectory& files) {
  const std::string path = files.path() / "fifo";
  MustSucceed(mkfifo(path.c_str(), 0600), "mkfifo");
  return path;
}

TEST(VmmEnding, ARebootIsASuccessAndAPanicAFailure) {
  EXPECT_EQ(Execute(StopGuest("acpi")).status, 0);
  const Outcome panic = Execute(StopGuest("v"));
  EXPECT_EQ(panic.status, 1);
  EXPECT_THAT(panic.err, HasSubstr("panicked"));
}

TEST(VmmEnding, OnRebootRestartBootsAgainWithTheSameDevices) {
  const ScratchDirectory files;
  std::vector<std::string> command = StopGuest("input");
  command.insert(command.end(), {"--on-reboot", "restart", "--disk", files.Write("disk", "x"),
                                 "--vsock", files.path() / "vsock", "--memory-limit", "32M"});
  const Pipe input;
  ServedVmm vmm(command, input.reader.get());
  std::string expected;
  for (const char* way : {"a", "k", "p"}) {
    expected += "up\n";
    vmm.process.AwaitOutput(expected);
    EXPECT_THAT(Must(vmm.Call("GET", "/")), HasSubstr("Running"));
    input.Write(way);
  }
  const Outcome outcome = vmm.process.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, expected);
}

TEST(VmmEnding, AConsoleThatNobodyReadsHoldsNothingUp) {
  const ScratchDirectory files;
  const std::string fifo = MakeFifo(files);
  const Fd idle_reader(open(fifo.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const uint64_t capacity = MustSucceed(fcntl(idle_reader.get(), F_SETPIPE_SZ, 1), "fcntl");
  ServedVmm vmm(
      {"sh", "-c", R"(exec "$@" >"$0")", fifo, VmmPath(), "run", "--kernel", GuestPath("chatter")});

  // Each byte is an exit, and a vCPU that waited for the pipe would make no more.
  EXPECT_TRUE(Eventually([&] { return vmm.Get("/kvmcore/stats", "exits") > 3 * capacity; }));
  EXPECT_EQ(vmm.Ctl({"snapshot", files.path() / "saved"}).status, 0);
  EXPECT_EQ(vmm.Ctl({"stop"}).status, 0);
  const Outcome outcome = vmm.process.Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("nobody read it"));
}

TEST(VmmEnding, SigtermEndsAWaitForTheConfigurationFile) {
  const ScratchDirectory files;
  const std::string fifo = MakeFifo(files);
  Process vmm({VmmPath(), "--no-api", "--config-file", fifo});
  const Fd idle_writer(open(fifo.c_str(), O_WRONLY | O_CLOEXEC));  // Waits until `vmm` opens it.
  kill(vmm.pid(), SIGTERM);
  EXPECT_EQ(vmm.Wait().status, 0);
}

TEST(VmmEnding, TheLogSaysHowTheGuestEnded) {
  const ScratchDirectory files;
  const std::string log = files.path() / "log";
  for (const auto& [way, words] : {std::pair("power", "powered off"), {"acpi", "rebooted"}}) {
    const std::string config =
        fmt::format(R"({{"boot-source": {{"kernel_image_path": "{}", "boot_args": "{}"}}}})",
                    GuestPath("stop"), way);
    Execute({VmmPath(), "--no-api", "--log-path", log, "--config-file", files.Write("vm", config)});
    EXPECT_THAT(ReadFile(log), HasSubstr(words));
  }
}

TEST(VmmEnding, AnErrorThatEndsTheRunReachesTheLog) {
  ServedVmm vmm({VmmPath()});
  const std::string log = vmm.files.path() / "log";
  Must(vmm.Call("PUT", "/logger", fmt::format(R"({{"log_path": "{}"}})", log)));
  Must(vmm.Call("PUT", "/boot-source",
                fmt::format(R"({{"kernel_image_path": "{}"}})", GuestPath("entry64"))));
  Must(vmm.Call("PUT", "/actions", R"({"action_type": "InstanceStart"})"));
  EXPECT_EQ(vmm.process.Wait().status, 1);
  EXPECT_THAT(ReadFile(log), HasSubstr("KVM internal error"));
}

}  // namespace
}  // namespace kvmcore
