// What only a Linux guest makes `vmm` do under its filter, and no other test has it do there.
#include "support/api.h"
#include "support/linux.h"
#include "support/network_namespace.h"

namespace kvmcore {
namespace {

TEST(LinuxConfinement, LongPingsResolvesAndIsSavedAndRestored) {
  const NetworkNamespace network;
  const ScratchDirectory files(kDiskDirectory);
  const std::string saved = files.path() / "saved";
  const std::string script =
      "ifconfig eth0 10.0.2.15; ping -c1 -W5 10.0.2.2; timeout 1 nslookup a.invalid 10.0.2.3; "
      "timeout 1 nslookup a.invalid 10.0.2.2; nc 10.0.2.2 9; "
      "while :; do head -c 5 /dev/vda; echo; echo 1 >/proc/sys/vm/drop_caches; sleep 1; done";
  ServedVmm first(LinuxGuest{.cmdline = "-- sh -c \"" + script + '"'}.Command(
      {"--net", "user", "--disk", files.Write("one", "first") + ",ro"}));
  first.process.AwaitOutput("1 packets received");
  first.process.AwaitOutput("first");
  const std::string change =
      fmt::format(R"({{"drive_id": "disk0", "path_on_host": "{}"}})", files.Write("two", "other"));
  ASSERT_OK(first.Call("PATCH", "/drives/disk0", change));
  ASSERT_EQ(first.Ctl({"snapshot", saved}).status, 0);
  first.Ctl({"stop"});
  EXPECT_EQ(first.process.Wait().status, 0);

  Process second({VmmPath(), "restore", saved});
  second.AwaitOutput("other");
  kill(second.pid(), SIGTERM);
  EXPECT_EQ(second.Wait().status, 0);
}

}  // namespace
}  // namespace kvmcore
