// The filter in `vmm`. That every feature works under it is shown by all the tests that run `vmm`.
#include <sys/syscall.h>

#include "support/api.h"

namespace kvmcore {
namespace {

void ExpectEveryThreadConfined(pid_t pid) {
  int confined = 0;
  for (const std::filesystem::path& thread :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
    const std::string status = Execute({"cat", thread / "status"}).out;
    if (status.empty()) continue;  // It has just ended.
    EXPECT_THAT(status, AllOf(HasSubstr("NoNewPrivs:\t1"), HasSubstr("Seccomp:\t2")));
    ++confined;
  }
  EXPECT_GT(confined, 2);
}

TEST(Confinement, HoldsHoweverAGuestIsStarted) {
  const ServedVmm configured({VmmPath()});
  Must(configured.Call("PUT", "/boot-source",
                       fmt::format(R"({{"kernel_image_path": "{}"}})", GuestPath("counter"))));
  Must(configured.Call("PUT", "/actions", R"({"action_type": "InstanceStart"})"));
  ExpectEveryThreadConfined(configured.process.pid());

  // With no API a restore opens no file, and must still leave its working set.
  const std::string saved = configured.files.path() / "saved";
  ASSERT_EQ(configured.Ctl({"snapshot", saved}).status, 0);
  Process restored({VmmPath(), "restore", saved});
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(saved + "/memory.working-set"); }));
  ExpectEveryThreadConfined(restored.pid());
  kill(restored.pid(), SIGTERM);
  EXPECT_EQ(restored.Wait().status, 0);
}

TEST(Confinement, StopsAnIntruderUnlessItIsTurnedOff) {
  const ScratchDirectory files;
  const std::string intruder = KVMCORE_BINARY_DIR "/tests/libintruder.so";
  const std::string target = files.path() / "made";
  std::vector<std::string> command = {
      "env",      "LD_PRELOAD=" + intruder, "INTRUDER_TARGET=" + target, VmmPath(), "run",
      "--kernel", GuestPath("counter")};
  const auto intrude = [&] {
    Process vmm(command);
    vmm.AwaitOutput("counting");
    kill(vmm.pid(), SIGUSR1);
    return vmm.Wait();
  };
  const Outcome stopped = intrude();
  EXPECT_EQ(stopped.status, 128 + SIGABRT);
  EXPECT_THAT(stopped.err, HasSubstr(fmt::format("filter stopped system call {};", SYS_mkdir)));
  EXPECT_FALSE(std::filesystem::exists(target));

  command.emplace_back("--no-seccomp");
  EXPECT_EQ(intrude().status, 0);
  EXPECT_TRUE(std::filesystem::exists(target));
}

TEST(Confinement, AGuestsThreadsHaveAFilterMore) {
  ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("counter"), "--entropy"});
  vmm.process.AwaitOutput("counting");
  const auto filters_of = [](const std::filesystem::path& task) {
    const std::string status = ReadFile(task / "status");
    return std::stoi(
        status.substr(status.find("Seccomp_filters:") + std::strlen("Seccomp_filters:")));
  };
  const std::filesystem::path process = fmt::format("/proc/{}", vmm.process.pid());
  std::vector<std::string> tighter;
  for (const auto& task : std::filesystem::directory_iterator(process / "task")) {
    const std::string name = ReadFile(task.path() / "comm");
    if (filters_of(task) > filters_of(process)) tighter.push_back(name);
  }
  EXPECT_THAT(tighter, testing::IsSupersetOf({HasSubstr("vcpu"), HasSubstr("virtio")}));
}

TEST(Confinement, BeginsBeforeAnyInputIsRead) {
  const ServedVmm vmm({VmmPath()});
  EXPECT_THAT(ReadFile(fmt::format("/proc/{}/status", vmm.process.pid())),
              HasSubstr("Seccomp:\t2"));
}

TEST(Confinement, WithAnApiTheMainThreadStillOpensNothing) {
  const ScratchDirectory files;
  for (const std::string& target : {files.Write("secret", "x"), std::string("/proc/self/mem")}) {
    const std::string preload = "LD_PRELOAD=" KVMCORE_BINARY_DIR "/tests/libintruder.so";
    ServedVmm vmm({"env", preload, "INTRUDER_TARGET=" + target, VmmPath(), "run", "--kernel",
                   GuestPath("counter")});
    vmm.process.AwaitOutput("counting");
    Dawdle();
    tgkill(vmm.process.pid(), vmm.process.pid(), SIGUSR2);
    EXPECT_EQ(vmm.process.Wait().status, EACCES) << target;
  }
}

TEST(Confinement, AClientCannotNameTheKernelsFilesOrLeaveTheAllowedDirectories) {
  const auto set_log = [](const ServedVmm& vmm, const std::string& path) {
    return vmm.Call("PUT", "/logger", fmt::format(R"({{"log_path": "{}"}})", path));
  };
  EXPECT_THAT(set_log(ServedVmm({VmmPath()}), "/proc/self/mem"), FailsWith("Permission denied"));

  const ScratchDirectory inside;
  const ScratchDirectory outside;
  const ServedVmm vmm(
      {VmmPath(), "run", "--kernel", GuestPath("counter"), "--allow-dir", inside.path()});
  EXPECT_EQ(vmm.Ctl({"snapshot", inside.path() / "saved"}).status, 0);
  EXPECT_THAT(vmm.Ctl({"snapshot", outside.path() / "saved"}).err, HasSubstr("Permission denied"));
}

TEST(Confinement, EveryDeviceIsSetUpWithOnlyTheFilesThatItDeclares) {
  const ScratchDirectory files;
  const Outcome outcome =
      Execute({VmmPath(), "run", "--kernel", GuestPath("stop"), "--disk", files.Write("disk", "x"),
               "--net", "user", "--vsock", files.path() / "v", "--entropy", "--balloon",
               "--hotplug-memory", "1G", "--memory-limit", "32M"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST(Confinement, AFileThatAFlagNamesNeedsNoAllowedDirectory) {
  const ScratchDirectory allowed;
  const ScratchDirectory other;
  const std::string kernel = allowed.Write("kernel", ReadFile(GuestPath("counter")));
  const std::string config = other.Write(
      "vm.json", fmt::format(R"({{"boot-source": {{"kernel_image_path": "{}"}}}})", kernel));
  const ServedVmm first({VmmPath(), "--allow-dir", allowed.path(), "--config-file", config,
                         "--log-path", other.path() / "log", "--metrics-path", other.path() / "m"});
  ASSERT_EQ(first.Ctl({"snapshot", allowed.path() / "saved"}).status, 0);
  EXPECT_THAT(ReadFile(other.path() / "log"), HasSubstr("started"));

  const ServedVmm second(
      {VmmPath(), "restore", allowed.path() / "saved", "--allow-dir", other.path()});
  EXPECT_THAT(Must(second.Call("GET", "/")), HasSubstr("Running"));
}

}  // namespace
}  // namespace kvmcore
