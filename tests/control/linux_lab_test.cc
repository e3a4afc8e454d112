// Debian's kernel on the devices that came with Firecracker's API.
#include "support/api.h"
#include "support/linux.h"
#include "support/network_namespace.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"

namespace kvmcore {
namespace {

TEST(LinuxApi, LongReadsMetadataOfBothVersionsAndAfterARestore) {
  const NetworkNamespace network;
  NetworkNamespace::AddTwoBridgedTaps();
  const std::string large(40'000, 'x');
  MachineConfig config = ShellGuest::Config();
  config.networks = {
      {.backend = TapNetwork{"tap0"},
       .metadata = MetadataService{"169.254.77.1", false},
       .mtu = 1400},
      {.backend = TapNetwork{"tap1"}, .metadata = MetadataService{"169.254.77.2", true}}};
  config.metadata = [&] {
    return fmt::format(R"({{"a": {{"b": "first", "large": "{}"}}}})", large);
  };
  ShellGuest guest(config);
  guest.Run(
      "for n in 0 1; do ip address add 192.168.8.$((n + 1))/32 dev eth$n; ip link set eth$n up; "
      "ip route add 169.254.77.$((n + 1)) dev eth$n; done");
  EXPECT_EQ(guest.Run("cat /sys/class/net/eth0/mtu"), "1400");
  EXPECT_EQ(guest.Run("wget -qO- http://169.254.77.1/a/large | wc -c"), "40000");
  EXPECT_THAT(guest.Run("wget -qO- http://169.254.77.2/a/b"), HasSubstr("401"));
  constexpr auto kWithAToken =
      R"(token=$(printf 'PUT /latest/api/token HTTP/1.0\r\nX-metadata-token-ttl-seconds: 600\r\n\r\n' | nc 169.254.77.2 80 | tail -n 1); )"
      R"(wget -qO- --header "X-metadata-token: $token" http://169.254.77.2/a/b)";
  EXPECT_EQ(guest.Run(kWithAToken), "first");

  const SnapshotShelf shelf;
  ASSERT_OK(guest.machine().Save(shelf["saved"]));
  guest.Restore(shelf["saved"], {.metadata = [] { return R"({"a": {"b": "second"}})"; }});
  EXPECT_EQ(guest.Run(kWithAToken), "second");
}

TEST(LinuxApi, LongUsesPersistentMemoryHintingAndTheBootTimer) {
  const ScratchDirectory files(kDiskDirectory);
  std::atomic<int> boots = 0;
  MachineConfig config = ShellGuest::Config();
  config.cmdline = QuietBoot() + "iomem=relaxed";
  config.pmem = {{.path = files.Write("written", std::string(3_MiB, 'a'))},
                 {.path = files.Write("read", std::string(4_MiB, 'b')), .read_only = true}};
  config.balloon = {.free_page_reporting = false, .free_page_hinting = true};
  config.on_boot_timer = [&] { ++boots; };
  ShellGuest guest(config);
  EXPECT_EQ(
      guest.Run("until [ -e /dev/pmem1 ]; do sleep 1; done; head -qc 2 /dev/pmem0 /dev/pmem1"),
      "aabb");
  guest.Run("printf new | dd of=/dev/pmem0 conv=fsync");
  EXPECT_THAT(ReadFile(config.pmem[0].path), testing::StartsWith("newa"));
  EXPECT_THAT(guest.machine().Fork(), FailsWith("written"));

  for (int i = 0; i < 2; ++i)
    guest.Run(kOnArm64 ? "devmem 0x40000000 8 123" : "devmem 0xc0000000 8 123");
  EXPECT_EQ(boots, 1);

  const std::string before = guest.Run("head -c 20m /dev/urandom >/kept; md5sum /kept");
  ASSERT_OK(guest.machine().SetFreePageHinting(Hinting::kOnce));
  EXPECT_TRUE(Eventually([&] { return Must(guest.machine().balloon()).hosts_hint_command == 1; }));
  EXPECT_GT(guest.machine().stats().devices["balloon"].counts["balloon.free_page_hint_freed"],
            32_MiB);

  const SnapshotShelf shelf;
  EXPECT_THAT(guest.machine().Save(shelf["saved"], {.with_disks = true}), FailsWith("written"));
  ASSERT_OK(guest.machine().Save(shelf["saved"]));
  guest.Restore(shelf["saved"]);
  EXPECT_EQ(guest.Run("md5sum /kept"), before);
  EXPECT_EQ(guest.Run("echo 3 >/proc/sys/vm/drop_caches; head -c 4 /dev/pmem0"), "newa");

  const std::string forbidden_write = "printf new | dd of=/dev/pmem1 conv=fsync";
  if (kOnArm64) {
    guest.machine().SendToConsole(forbidden_write + "\n");
    EXPECT_THAT(guest.machine().Wait(), FailsWith("read-only"));
  } else {
    guest.Run(forbidden_write);
  }
  EXPECT_THAT(ReadFile(config.pmem[1].path), testing::StartsWith("bbb"));
}

}  // namespace
}  // namespace kvmcore
