#include "devices/net/firewall.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "base/bits.h"
#include "devices/net/flag.h"
#include "support/testing.h"

namespace kvmcore::net {
namespace {

struct Datagram {
  std::vector<uint8_t> Frame() const {
    ether_header link{};
    link.ether_type = htons(ETHERTYPE_IP);
    iphdr ip{};
    ip.ihl = sizeof(ip) / sizeof(uint32_t);
    ip.protocol = protocol;
    ip.frag_off = htons(fragment);
    ip.saddr = inet_addr(from);
    ip.daddr = inet_addr(to);
    tcphdr tcp{};
    tcp.source = htons(from_port);
    tcp.dest = htons(port);
    tcp.th_flags = flags;
    const std::string bytes = StringOf(link) + StringOf(ip) + StringOf(tcp);
    return {bytes.begin(), bytes.end()};
  }

  const char* to;
  uint16_t port = 0;
  uint8_t protocol = IPPROTO_TCP;
  uint8_t flags = TH_SYN;
  uint16_t fragment = 0;
  const char* from = "10.0.2.15";
  uint16_t from_port = 40'000;
};

Firewall FirewallOf(const std::string& flag) {
  return Must(Firewall::Of(std::get<UserNetwork>(Must(ParseNetwork(flag)).backend)));
}

bool Passes(const std::string& flag, const Datagram& datagram) {
  return FirewallOf(flag).Allows(datagram.Frame());
}

TEST(Firewall, PassesOnlyTheListedPeersAndDns) {
  const std::string flag = "user,allow=192.0.2.77/24:443,allow=198.51.100.1";
  EXPECT_TRUE(Passes(flag, {.to = "192.0.2.255", .port = 443}));
  EXPECT_TRUE(Passes(flag, {.to = "192.0.2.1", .port = 443, .protocol = IPPROTO_UDP}));
  EXPECT_TRUE(Passes(flag, {.to = "198.51.100.1", .protocol = IPPROTO_ICMP}));
  EXPECT_TRUE(Passes(flag, {.to = "10.0.2.3", .port = 53, .protocol = IPPROTO_UDP}));
  EXPECT_TRUE(Passes(flag, {.to = "255.255.255.255", .port = 67, .protocol = IPPROTO_UDP}));

  EXPECT_FALSE(Passes(flag, {.to = "192.0.3.0", .port = 443}));
  EXPECT_FALSE(Passes(flag, {.to = "192.0.2.1", .port = 80}));
  EXPECT_FALSE(Passes(flag, {.to = "192.0.2.1", .port = 443, .protocol = IPPROTO_ICMP}));
  EXPECT_FALSE(Passes(flag, {.to = "198.51.100.2", .port = 53, .protocol = IPPROTO_UDP}));
  EXPECT_FALSE(Passes(flag, {.to = "10.0.2.3", .port = 22}));
  EXPECT_FALSE(Passes(flag, {.to = "192.0.2.1", .port = 80, .flags = 0, .fragment = IP_MF}));
}

TEST(Firewall, TheHostsLoopbackOpensOnlyByName) {
  const Datagram call = {.to = "10.0.2.2", .port = 22};
  for (const char* flag :
       {"user,allow=0.0.0.0/0", "user,allow=10.0.0.0/8", "user,allow=10.0.2.2:80"}) {
    EXPECT_FALSE(Passes(flag, call)) << flag;
  }
  for (const char* flag :
       {"user", "user,allow=10.0.2.2:22", "user,allow=192.0.2.1,host-loopback"}) {
    EXPECT_TRUE(Passes(flag, call) && FirewallOf(flag).admits_loopback()) << flag;
  }
  EXPECT_FALSE(FirewallOf("user,allow=0.0.0.0/0").admits_loopback());
}

TEST(Firewall, TheGuestCanAnswerThoseWhoCallAForwardedPort) {
  Firewall firewall = FirewallOf("user,allow=192.0.2.1,forward=udp:5000:53");
  EXPECT_TRUE(
      firewall.Allows(Datagram{.to = "10.0.2.2", .port = 9, .flags = TH_SYN | TH_ACK}.Frame()));

  const Datagram answer = {.to = "10.0.2.2", .port = 9, .protocol = IPPROTO_UDP};
  Datagram call = {
      .to = "10.0.2.15", .port = 54, .protocol = IPPROTO_UDP, .from = "10.0.2.2", .from_port = 9};
  firewall.NoteDelivered(call.Frame());
  EXPECT_FALSE(firewall.Allows(answer.Frame()));
  call.port = 53;
  firewall.NoteDelivered(call.Frame());
  EXPECT_TRUE(firewall.Allows(answer.Frame()));
}

TEST(Firewall, ABadRuleIsRefused) {
  for (const std::string rule :
       {"", "example.org", "192.0.2.0/33", "192.0.2.0/", "192.0.2.1:0", "::1"}) {
    EXPECT_THAT(ParseNetwork("user,allow=" + rule), FailsWith("allow=IPV4_ADDRESS")) << rule;
  }
  EXPECT_THAT(Firewall::Of({.allowed = std::vector<AllowedPeers>(1025, {.address = "192.0.2.1"})}),
              FailsWith("1024"));
}

}  // namespace
}  // namespace kvmcore::net
