// Debian's kernel through snapshots.
#include "support/cache.h"
#include "support/network_namespace.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using enum MemoryFormat;

void Echo(const Fd& listener) {
  const Fd client = Accept(listener);
  std::array<char, 16384> buffer;
  for (ssize_t count = 0; (count = read(client.get(), buffer.data(), buffer.size())) > 0;) {
    send(client.get(), buffer.data(), count, MSG_NOSIGNAL);
  }
}

struct Rounds {
  // Round 0 is raw and round 5 packed, and the rest are diffs. Some restores have a memory limit.
  void Run(ShellGuest& guest, int round, bool compare) const {
    const std::string name = std::to_string(round);
    const double uptime = std::stod(guest.Run("cat /proc/uptime"));
    guest.machine().Pause();
    // This leaves the card's interrupt pending, and it sends no other until that one is taken.
    const Endpoint card = Endpoint::Tcp(9, NetworkNamespace::kTapAddress + 8);
    const Fd datagrams(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    MustSucceed(sendto(datagrams.get(), "x", 1, 0, &card.address.any, card.size), "sendto");
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    ASSERT_OK(guest.machine().Save(shelf[name], {round % 2 == 1 ? kPacked : kRaw, round % 5 != 0}));
    if (compare) {
      ASSERT_OK(guest.machine().Save(shelf["full"], {kRaw}));
      EXPECT_OK(CompareMemory(shelf[name], shelf["full"]));
    }
    guest.Restore(shelf[name],
                  {.memory_limit = round % 4 == 3 ? std::optional(96_MiB) : std::nullopt,
                   .cache = cache.options()});
    // Both streams go on, which takes timers and interrupts.
    guest.Run(
        "for out in /disk /net; do n=$(wc -l <$out); until [ $(wc -l <$out) -gt $((n + 1)) ]; do "
        "sleep 0.2; done; done");
    EXPECT_GT(std::stod(guest.Run("cat /proc/uptime")), uptime);
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
};

// One TCP connection and a loop of disk writes last through them all.
void ExpectIntactAfter(int count, MachineConfig config) {
  const NetworkNamespace network;
  NetworkNamespace::AddTap();
  const Fd listener = Endpoint::Tcp(7000, NetworkNamespace::kTapAddress).Listen();
  const std::jthread server(Echo, std::cref(listener));
  const Rounds rounds;
  config.vcpus = 2;
  config.cmdline = QuietBoot() + "memhp_default_state=online_movable";
  config.disks = {{rounds.shelf.directory.Write("disk", std::string(1_MiB, 'x'))}};
  config.networks = {{TapNetwork{"tap0"}}};
  config.hotplug = {1_GiB};
  ShellGuest guest(config);
  const auto resize = [&](uint64_t size) {
    Must(guest.machine().SetHotplug(size));
    while (Must(guest.machine().hotplug()).plugged != size) guest.Run("sleep 0.5");
  };
  resize(128_MiB);
  const std::string sum =
      guest.Run("ifconfig eth0 192.168.7.9; head -c 65536 /dev/urandom >/noise; md5sum </noise");
  guest.Run(
      "mount -t tmpfs t /tmp; for i in $(seq 32); do cat /noise; done >/tmp/kept; md5sum /tmp/kept "
      ">/kept");
  guest.Run(
      "touch /go /disk /net; (i=0; while [ -e /go ]; do i=$((i + 1)); dd if=/noise of=/dev/vda "
      "bs=4k seek=$((i % 99)) oflag=direct status=none; "
      "dd if=/dev/vda bs=4k skip=$((i % 99)) count=16 iflag=direct status=none | md5sum; done "
      ">>/disk) & true");
  guest.Run(
      "mkfifo /to; nc 192.168.7.1 7000 </to | (exec 3>/to; while [ -e /go ]; do cat /noise >&3; "
      "dd bs=64k count=1 iflag=fullblock status=none | md5sum; done >>/net) & true");
  for (int round = 0; round < count && !testing::Test::HasFailure(); ++round) {
    if (round == 2) resize(64_MiB);
    if (round == 3) resize(192_MiB);
    rounds.Run(guest, round, round == 4 || round == count - 1);
  }
  guest.Run("rm /go; wait");
  EXPECT_EQ(guest.Run("sort -u /disk /net; md5sum -c /kept"), sum + "\n/tmp/kept: OK");
  // The lab can lose its CPU for a while amid a restore, and the guest then blames its own tasks.
  EXPECT_EQ(guest.Run(kShowWarnings + std::string(" | grep -v 'RT throttling'")), "");
}

TEST(LinuxSnapshot, LongTenRoundsWithIoInFlight) {
  MachineConfig config = ShellGuest::Config();
  config.its = kOnArm64 ? ItsKind::kUser : ItsKind::kKernel;
  ExpectIntactAfter(10, config);
}

// On arm64 it is KVM's ITS that differs from the test above, and on x86-64 the transport.
TEST(LinuxSnapshot, TwoRoundsWithIoInFlight) {
  MachineConfig config = ShellGuest::Config();
  config.transport = kOnArm64 ? Transport::kPci : Transport::kMmio;
  ExpectIntactAfter(2, config);
}

TEST(LinuxSnapshot, LongPacksToTwoFifths) {
  const SnapshotShelf shelf;
  ShellGuest guest(ShellGuest::Config());
  guest.Run("true");
  guest.machine().Pause();
  ASSERT_OK(guest.machine().Save(shelf["raw"], {kRaw}));
  ASSERT_OK(guest.machine().Save(shelf["packed"], {kPacked}));
  const uint64_t raw = AllocatedBytes(shelf["raw"].memory);
  const uint64_t packed = AllocatedBytes(shelf["packed"].memory);
  std::cout << "Packed " << FormatSize(raw) << " into " << FormatSize(packed) << '\n';
  EXPECT_LE(packed, raw * 2 / 5);
}

// Returns the answer of the guest's end, once the guest has sent its first bytes too.
std::string CallTheGuest(const Fd& socket, int port) {
  Send(socket, fmt::format("CONNECT {}\n", port));
  const std::string answer = Receive(socket, 14);
  return Receive(socket, 100).size() == 100 ? answer : answer + "and then the end";
}

void ExpectACallAtOnceToGoThrough(Transport transport) {
  const SnapshotShelf shelf;
  const std::string vsock = shelf.directory.path() / "v";
  MachineConfig config = ShellGuest::Config();
  config.transport = transport;
  config.vsock = {vsock};
  config.disks = {{.path = GuestPath("exchange"), .read_only = true}};
  ShellGuest guest(config);
  guest.Run(
      "cat /dev/vda >/exchange; chmod +x /exchange; touch /log; for port in 52 53; do /exchange "
      "vsock-listen $port >>/log & done; until [ $(wc -l </log) = 2 ]; do sleep 0.1; done");
  const Fd open_at_the_save = Endpoint::Unix(vsock).Connect();
  const std::string first = CallTheGuest(open_at_the_save, 52);
  ASSERT_OK(guest.machine().Save(shelf["a"], {kRaw}));
  for (int clone = 0; clone < 3; ++clone) {
    guest.Restore(shelf["a"]);
    EXPECT_THAT(CallTheGuest(Endpoint::Unix(vsock).Connect(), 53),
                AllOf(testing::MatchesRegex("OK [0-9]+\n"), Not(first)));
  }
}

TEST(LinuxSnapshot, AVsockCallRightAfterARestoreGoesThroughOnMmio) {
  ExpectACallAtOnceToGoThrough(Transport::kMmio);
}
TEST(LinuxSnapshot, LongAVsockCallRightAfterARestoreGoesThroughOnPci) {
  ExpectACallAtOnceToGoThrough(Transport::kPci);
}

TEST(LinuxSnapshot, ClonesReseed) {
  const SnapshotShelf shelf;
  ShellGuest guest(ShellGuest::Config());
  constexpr auto kForks = "sleep 1; dmesg | grep -c 'virtual machine fork'";
  EXPECT_EQ(guest.Run(kForks), "0");
  ASSERT_OK(guest.machine().Save(shelf["raw"], {kRaw}));

  std::set<std::string> numbers;
  for (int clone = 0; clone < 2; ++clone) {
    guest.Restore(shelf["raw"]);
    EXPECT_EQ(guest.Run(kForks), "1");
    numbers.insert(guest.Run("cat /proc/sys/kernel/random/uuid"));
    numbers.insert(guest.Run("head -c 16 /dev/urandom | md5sum"));
  }
  EXPECT_EQ(numbers.size(), 4);
}

}  // namespace
}  // namespace kvmcore
