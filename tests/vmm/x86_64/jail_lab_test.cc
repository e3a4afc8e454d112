// `vmm jail`, around a small guest.
#include <sys/stat.h>

#include <csignal>

#include "support/api.h"
#include "support/cgroups.h"

namespace kvmcore {
namespace {

namespace fs = std::filesystem;

class Jail : public testing::Test {
 protected:
  fs::path Root(const std::string& id) const {
    fs::path root = base_.path() / "vmm" / id / "root";
    create_directories(root);
    return root;
  }
  std::vector<std::string> Command(const std::string& id, int user,
                                   std::vector<std::string> words) const {
    words.insert(words.begin(), {VmmPath(), "jail", "--id", id, "--uid", std::to_string(user),
                                 "--gid", "100", "--chroot-base-dir", base_.path()});
    return words;
  }
  std::unique_ptr<Process> Boot(const std::string& id, int user,
                                std::vector<std::string> flags) const {
    fs::copy_file(GuestPath("counter"), Root(id) / "kernel");
    flags.insert(flags.end(),
                 {"--", "run", "--kernel", "kernel", "--memory", "32M", "--api-sock", "api"});
    auto vmm = std::make_unique<Process>(Command(id, user, flags));
    vmm->AwaitOutput("counting");
    return vmm;
  }
  fs::path ProcOf(const std::string& id) const { return "/proc/" + ReadFile(Root(id) / "vmm.pid"); }

  const ScratchDirectory base_{kDiskDirectory};
};

TEST_F(Jail, HasItsOwnRootNamespacesLimitsAndNoPrivileges) {
  MountCgroups();
  const auto vmm = Boot("one", 1234,
                        {"--cgroup", "memory.max=256M", "--cgroup", "pids.max=50",
                         "--parent-cgroup", "a/b", "--resource-limit", "no-file=500"});
  const fs::path inmate = ProcOf("one");
  for (const char* kind : {"mnt", "net", "pid", "user"}) {
    EXPECT_NE(read_symlink(inmate / "ns" / kind),
              fs::read_symlink(fs::path("/proc/self/ns") / kind));
  }
  EXPECT_THAT(ReadFile(inmate / "status"),
              AllOf(HasSubstr("Uid:\t1234\t1234\t1234"), HasSubstr("Groups:\t \n"),
                    HasSubstr("CapPrm:\t0000000000000000"), HasSubstr("Seccomp:\t2")));
  EXPECT_THAT(ReadFile(inmate / "limits"), testing::ContainsRegex("open files +500 +500"));
  EXPECT_THAT(ReadFile(inmate / "environ"), Not(HasSubstr("PATH")));
  EXPECT_EQ(Execute({"ls", inmate / "root/"}).out, "api\ndev\nkernel\nproc\nrun\nvar\nvmm.pid\n");
  EXPECT_EQ(ReadFile(inmate / "cgroup"), "0::/a/b/one\n");
  EXPECT_EQ(ReadFile("/sys/fs/cgroup/a/b/one/memory.max"), "268435456\n");

  kill(vmm->pid(), SIGHUP);
  EXPECT_EQ(vmm->Wait().status, 128 + SIGHUP);
  EXPECT_FALSE(exists(inmate));
}

TEST_F(Jail, OneWithNoSettingsStaysOutOfTheParentOfOneThatHasThem) {
  MountCgroups();
  const auto limited = Boot("limited", 1234, {"--cgroup", "memory.max=256M"});
  const auto plain = Boot("plain", 1234, {});
  EXPECT_EQ(ReadFile(ProcOf("limited") / "cgroup"), "0::/vmm/limited\n");
  EXPECT_EQ(ReadFile(ProcOf("plain") / "cgroup"), ReadFile("/proc/self/cgroup"));
}

TEST_F(Jail, RestoresAndForksAndSharesPagesOnlyWithinATenant) {
  const auto parent = Boot("parent", 1235, {"--share-cache"});
  ASSERT_OK(CallControl(Root("parent") / "api",
                        {"PUT", "/kvmcore/snapshot", R"({"directory": "saved"})"}));

  Execute({"chmod", "-R", "a+rX", Root("parent") / "saved"});

  // Returns the inode of the page cache's file that the clone has mapped.
  const auto restore = [&](const std::string& id, int user) {
    constexpr auto kMountAndRun = R"(mount --bind --mkdir "$0" "$1"; shift; exec "$@")";
    std::vector<std::string> command =
        Command(id, user, {"--share-cache", "--", "restore", "saved", "--api-sock", "api"});
    command.insert(command.begin(), {"unshare", "--mount", "sh", "-ec", kMountAndRun,
                                     Root("parent") / "saved", Root(id) / "saved"});
    const Process clone(command);
    EXPECT_TRUE(Eventually([&] { return CallControl(Root(id) / "api", {"GET", "/"}).ok(); }));
    EXPECT_EQ(Execute({"ls", ProcOf(id) / "root/dev/shm"}).out, fmt::format("kvmcore-{}\n", user));
    return Execute({"awk", "/kvmcore-pages/ { print $5; exit }", ProcOf(id) / "maps"}).out;
  };
  const std::string own = restore("clone", 1235);
  EXPECT_NE(own, "");
  EXPECT_EQ(restore("second", 1235), own);
  EXPECT_THAT(restore("stranger", 1236), AllOf(Not(own), Not("")));

  fs::create_hard_link(Root("parent") / "api", Root("child") / "parent");
  const Process child(
      Command("child", 1235, {"--", "fork", "--api-sock", "parent", "--child-api-sock", "api"}));
  EXPECT_TRUE(Eventually([&] { return CallControl(Root("child") / "api", {"GET", "/"}).ok(); }));
}

TEST_F(Jail, WhatATenantHasLeftCannotLeadOut) {
  const ScratchDirectory outside(kDiskDirectory);
  const std::string file = outside.Write("file", "safe");
  fs::create_symlink(file, Root("links") / "vmm.pid");

  EXPECT_EQ(Execute(Command("links", 1237, {"--", "--version"})).status, 0);
  fs::create_hard_link(file, Root("shared-file") / "run");
  EXPECT_THAT(Execute(Command("shared-file", 1237, {"--", "--version"})).err, HasSubstr("/run"));
  struct stat info{};
  stat(file.c_str(), &info);
  EXPECT_EQ(info.st_uid, 0);
  EXPECT_EQ(ReadFile(file), "safe");

  create_directory(fs::path("/dev/shm/kvmcore-1238"));
  EXPECT_THAT(Execute(Command("taken", 1238, {"--share-cache"})).err, HasSubstr("only user 1238"));
  EXPECT_THAT(Execute(Command("shared", 1238, {"--exec-file", VmmPath()})).err,
              HasSubstr("static"));
  EXPECT_THAT(Execute(Command("early", 1238, {"--", "restore", "a", "-d", "--api-sock", "b"})).err,
              HasSubstr("--daemonize"));
  EXPECT_EQ(Execute(Command("../up", 1238, {})).status, 2);
}

}  // namespace
}  // namespace kvmcore
