#include "devices/net/firewall.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "devices/net/headers.h"

namespace kvmcore::net {
namespace {

constexpr size_t kMaxRules = 1024;
constexpr size_t kMaxCallers = 1024;
constexpr uint32_t kGateway = 0x0a00'0202;
constexpr uint32_t kNameServer = 0x0a00'0203;
constexpr uint16_t kDnsPort = 53;
constexpr uint16_t kDhcpPort = 67;

// libslirp takes these for the host itself.
bool IsOfTheUserNetwork(uint32_t address) {
  return address >> 8 == kGateway >> 8 || address == INADDR_BROADCAST;
}

struct Packet {
  explicit Packet(std::span<const uint8_t> frame)
      : link(HeaderAt<ether_header>(frame, 0)),
        ip(HeaderAt<iphdr>(frame, sizeof(link))),
        transport(HeaderAt<tcphdr>(frame, sizeof(link) + ip_size())) {}

  size_t ip_size() const { return sizeof(uint32_t) * ip.ihl; }
  bool is_ip() const { return ntohs(link.ether_type) == ETHERTYPE_IP; }
  bool is_a_fragment() const { return (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) != 0; }
  bool is_a_later_fragment() const { return (ntohs(ip.frag_off) & IP_OFFMASK) != 0; }

  ether_header link;
  iphdr ip;
  tcphdr transport;  // UDP has its ports in the same places.
};

template <typename Header>
std::vector<uint8_t> Before(const Header& header, std::span<const uint8_t> rest) {
  std::vector<uint8_t> bytes(sizeof(header) + rest.size());
  std::memcpy(bytes.data(), &header, sizeof(header));
  std::ranges::copy(rest, bytes.begin() + sizeof(header));
  return bytes;
}

}  // namespace

absl::StatusOr<Firewall> Firewall::Of(const UserNetwork& network) {
  if (network.allowed.size() > kMaxRules) {
    return OutOfRange("a user network allows at most {} peers", kMaxRules);
  }
  Firewall firewall;
  for (const AllowedPeers& peers : network.allowed) {
    in_addr address{};
    if (inet_pton(AF_INET, peers.address.c_str(), &address) != 1 || peers.prefix_length > 32) {
      return InvalidArgument("{} with a prefix of {} is not an IPv4 network", Quote(peers.address),
                             peers.prefix_length);
    }
    const auto mask = static_cast<uint32_t>(UINT64_MAX << (32 - peers.prefix_length));
    firewall.rules_.push_back(
        {.network = ntohl(address.s_addr) & mask, .mask = mask, .port = peers.port});
  }
  const bool was_asked_for = network.host_loopback_asked || network.allowed.empty();
  firewall.has_all_of_loopback_ = network.host_loopback && was_asked_for;
  for (const PortForward& forward : network.forwards) {
    if (forward.udp) firewall.forwarded_udp_ports_.push_back(forward.guest_port);
  }
  return firewall;
}

bool Firewall::admits_loopback() const {
  const auto names_it = [](const Rule& rule) {
    return rule.network == kGateway && rule.mask == UINT32_MAX;
  };
  return has_all_of_loopback_ || std::ranges::any_of(rules_, names_it);
}

// A wide rule is meant for the world outside, so only one for its very address opens the host.
bool Firewall::AllowsPeer(uint32_t address, std::optional<uint16_t> port) const {
  const bool is_the_host = IsOfTheUserNetwork(address);
  if (is_the_host && has_all_of_loopback_) return true;
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    const bool covers_it =
        (address & rule.mask) == rule.network && (!is_the_host || rule.mask == UINT32_MAX);
    return covers_it && (rule.port == 0 || rule.port == port);
  });
}

bool Firewall::Allows(std::span<const uint8_t> from_guest) const {
  if (rules_.empty()) return true;
  const Packet packet(from_guest);
  // A later fragment goes nowhere without the first, and cannot reach back to its ports.
  if (!packet.is_ip() || packet.is_a_later_fragment()) return true;

  const uint32_t address = ntohl(packet.ip.daddr);
  const bool is_tcp = packet.ip.protocol == IPPROTO_TCP;
  const bool is_udp = packet.ip.protocol == IPPROTO_UDP;
  if (!is_tcp && !is_udp) return AllowsPeer(address, std::nullopt);
  const uint16_t port = ntohs(packet.transport.dest);
  if (AllowsPeer(address, port) || (address == kNameServer && port == kDnsPort)) return true;

  // Only a first SYN makes libslirp connect. But a later fragment could rewrite the flags.
  const bool opens_a_connection = packet.transport.syn && !packet.transport.ack;
  if (is_tcp) return !opens_a_connection && !packet.is_a_fragment();
  const bool is_dhcp = port == kDhcpPort && (address == kGateway || address == INADDR_BROADCAST);
  return is_dhcp || std::ranges::count(callers_, Caller{.address = address, .port = port}) != 0;
}

void Firewall::NoteDelivered(std::span<const uint8_t> to_guest) {
  if (rules_.empty() || forwarded_udp_ports_.empty()) return;
  const Packet packet(to_guest);
  const bool is_udp =
      packet.is_ip() && packet.ip.protocol == IPPROTO_UDP && !packet.is_a_later_fragment();
  if (!is_udp || std::ranges::count(forwarded_udp_ports_, ntohs(packet.transport.dest)) == 0)
    return;
  const Caller caller = {.address = ntohl(packet.ip.saddr), .port = ntohs(packet.transport.source)};
  std::erase(callers_, caller);
  if (callers_.size() == kMaxCallers) callers_.pop_front();
  callers_.push_back(caller);
}

// RFC 792, and RFC 1812, 5.2.7.1.
std::vector<uint8_t> Firewall::RefusalOf(std::span<const uint8_t> from_guest) {
  constexpr size_t kQuotedData = 8;
  const Packet refused(from_guest);
  const std::span<const uint8_t> datagram =
      from_guest.subspan(std::min(sizeof(refused.link), from_guest.size()));
  const std::span<const uint8_t> quoted =
      datagram.first(std::min(datagram.size(), refused.ip_size() + kQuotedData));

  icmphdr icmp{};
  icmp.type = ICMP_DEST_UNREACH;
  icmp.code = ICMP_PKT_FILTERED;
  icmp.checksum = InternetChecksum(Before(icmp, quoted));

  iphdr ip{};
  ip.version = IPVERSION;
  ip.ihl = sizeof(ip) / sizeof(uint32_t);
  ip.tot_len = htons(sizeof(ip) + sizeof(icmp) + quoted.size());
  ip.ttl = IPDEFTTL;
  ip.protocol = IPPROTO_ICMP;
  ip.saddr = htonl(kGateway);
  ip.daddr = refused.ip.saddr;
  ip.check = InternetChecksum(Before(ip, {}));

  ether_header link = refused.link;
  std::swap(link.ether_dhost, link.ether_shost);
  return Before(link, Before(ip, Before(icmp, quoted)));
}

}  // namespace kvmcore::net
