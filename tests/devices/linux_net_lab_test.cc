// Debian's kernel on each kind of network and on vsock, against servers in the test's own
// namespace.

#include "guests/linux/exchange.h"
#include "support/linux.h"
#include "support/network_namespace.h"
#include "support/root_disk.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

constexpr auto kDhcp = R"(cat >/bound <<'END'
#!/bin/sh
[ $1 = bound ] && ifconfig $interface $ip netmask $subnet && echo leased $ip
END
chmod +x /bound; ifconfig eth0 up; udhcpc -fqn -t 20 -T 1 -s /bound
)";

struct LinuxNet : testing::Test {
  // The host's end. Notes what the guest must print.
  void Exchange(const Fd& socket) {
    exchange::Sums sums;
    ReceiveAll(socket.get(), sums);
    SendAll(socket.get(), expected.size(), sums);
    EXPECT_EQ(sums.received_bytes, 20_MiB);
    expected.push_back(fmt::format("sent {:x}, received {:x}", sums.received, sums.sent));
  }

  void ExpectCleanEnd(Process& vmm) const {
    const Outcome outcome = vmm.Wait();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, WarnsOfNothingButThrashing());
    EXPECT_THAT(outcome.out, Not(testing::ContainsRegex("<[0-4]>")));
    for (const std::string& line : expected) EXPECT_THAT(outcome.out, HasSubstr(line));
  }

  void ExchangeOverTap(const std::string& cmdline);

  const NetworkNamespace network;
  std::vector<std::string> expected;
};

TEST_F(LinuxNet, UserNetworkAndVsockOverMmio) {
  const RootDisk disk(kDhcp + std::string("exchange 10.0.2.2 7000; exchange host 52"));
  const std::string vsock = disk.files.path() / "v";
  const Fd tcp_server = Endpoint::Tcp(7000).Listen();
  const Fd vsock_server = Endpoint::Unix(vsock + "_52").Listen();
  Process vmm(LinuxGuest{.cmdline = "root=/dev/vda rw pci=off"}.Command(
      {"--disk", disk.path(), "--net", "user", "--vsock", vsock}));
  vmm.AwaitOutput("leased 10.0.2.15");
  Exchange(Accept(tcp_server));
  Exchange(Accept(vsock_server));
  ExpectCleanEnd(vmm);
  EXPECT_FALSE(std::filesystem::exists(vsock));
}

TEST_F(LinuxNet, LongTheHostCallsAGuestUnderAMemoryLimit) {
  const RootDisk disk(
      kDhcp + std::string("exchange 10.0.2.2 7000; exchange listen 22; exchange vsock-listen 53"));
  const std::string vsock = disk.files.path() / "v";
  const Fd out_of_reach = Endpoint::Tcp(7000).Listen();
  Process vmm(LinuxGuest{.cpus = 2, .cmdline = "root=/dev/vda rw"}.Command(
      {"--disk", disk.path(), "--net", "user,forward=2222:22,no-host-loopback", "--vsock", vsock,
       "--memory-limit", "64M"}));
  vmm.AwaitOutput("listening on tcp");
  EXPECT_THAT(ReadFile("/proc/thread-self/net/tcp"), HasSubstr("0100007F:08AE"));  // Loopback only.
  Exchange(Endpoint::Tcp(2222).Connect());
  vmm.AwaitOutput("listening on vsock");
  const Fd socket = Endpoint::Unix(vsock).Connect();
  Send(socket, "CONNECT 53\n");
  EXPECT_EQ(Receive(socket, 14), "OK 1073741824\n");
  Exchange(socket);
  expected.emplace_back("exchange: Network is unreachable");
  ExpectCleanEnd(vmm);
}

void LinuxNet::ExchangeOverTap(const std::string& cmdline) {
  const RootDisk disk(
      kDhcp + std::string("exchange 192.168.7.1 7000; cd /sys/class/net/eth0; cat address; "
                          "for way in rx tx; do [ $(cat statistics/${way}_packets) -lt 10000 ] "
                          "&& echo large $way; done"));
  NetworkNamespace::AddTap();
  const Process dhcp(
      {disk.busybox(), "udhcpd", "-f", "-a", "1",
       disk.files.Write("udhcpd.conf",
                        "interface tap0\nstart 192.168.7.9\nend 192.168.7.9\n"
                        "max_leases 1\nlease_file /dev/null\noption subnet 255.255.255.0\n")});
  const Fd server = Endpoint::Tcp(7000, NetworkNamespace::kTapAddress).Listen();
  Process vmm(LinuxGuest{.cmdline = "root=/dev/vda rw " + cmdline}.Command(
      {"--disk", disk.path(), "--net", "tap=tap0,mac=02:00:00:00:00:AB"}));
  vmm.AwaitOutput("leased 192.168.7.9");
  Exchange(Accept(server));
  // Without offloads, 20 MiB would take over 14,000 packets.
  expected.insert(expected.end(), {"02:00:00:00:00:ab", "large rx", "large tx"});
  ExpectCleanEnd(vmm);
}

TEST_F(LinuxNet, TapOverPci) { ExchangeOverTap(""); }
TEST_F(LinuxNet, LongTapOverMmio) { ExchangeOverTap("pci=off"); }

}  // namespace
}  // namespace kvmcore
