#include "devices/metadata/link.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <bit>

#include "base/bits.h"
#include "base/status.h"
#include "devices/net/headers.h"

namespace kvmcore::metadata {
namespace {

using net::HeaderAt;
using net::InternetChecksum;

constexpr MacAddress kServiceMac = {0x06, 0x01, 0x23, 0x45, 0x67, 0x01};  // As Firecracker's.
constexpr uint16_t kHttpPort = 80;
constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxWaitingFrames = 512;
constexpr size_t kLinkSize = sizeof(ether_header);
constexpr size_t kWordSize = 4;

uint16_t TypeOf(std::string_view frame) {
  return ntohs(HeaderAt<ether_header>(frame, 0).ether_type);
}

MacAddress SourceOf(std::string_view frame) {
  return std::bit_cast<MacAddress>(HeaderAt<ether_header>(frame, 0).ether_shost);
}

// RFC 9293, 3.10.7.1
Segment ResetFor(const Segment& stray) {
  if (stray.flags & TH_ACK) return {.sequence = stray.acknowledged, .flags = TH_RST};
  return {.acknowledged = stray.sequence + 1, .flags = TH_RST | TH_ACK};
}

}  // namespace

absl::StatusOr<in_addr_t> ParseServiceAddress(const std::string& text) {
  in_addr address{};
  const bool is_an_address = inet_pton(AF_INET, text.c_str(), &address) == 1;
  const uint32_t number = ntohl(address.s_addr);
  if (is_an_address && number >= 0xa9fe'0100 && number <= 0xa9fe'feff) return address.s_addr;
  return InvalidArgument("a metadata service is from 169.254.1.0 to 169.254.254.255, not at {}",
                         Quote(text.substr(0, 64)));
}

absl::StatusOr<std::unique_ptr<Link>> Link::Create(const MetadataService& config) {
  ASSIGN_OR_RETURN(const in_addr_t address, ParseServiceAddress(config.address));
  return std::unique_ptr<Link>(new Link(config, address));
}

bool Link::IsForUs(std::string_view frame) const {
  if (TypeOf(frame) == ETHERTYPE_IP) return HeaderAt<iphdr>(frame, kLinkSize).daddr == address_;
  const auto arp = HeaderAt<ether_arp>(frame, kLinkSize);
  return TypeOf(frame) == ETHERTYPE_ARP && std::bit_cast<in_addr_t>(arp.arp_tpa) == address_;
}

bool Link::Intercept(const VirtioChain& packet, size_t offset) {
  std::array<char, kLinkSize + sizeof(ether_arp)> start{};
  packet.Read(offset, WritableBytesOf(start));
  if (!IsForUs({start.data(), start.size()})) return false;

  std::string frame(std::min<size_t>(packet.readable_size(), kLinkSize + IP_MAXPACKET), '\0');
  frame.resize(packet.Read(offset, std::as_writable_bytes(std::span(frame))));
  Intercept(frame);
  return true;
}

bool Link::Intercept(std::string_view frame) {
  if (!IsForUs(frame)) return false;
  frames_taken_ += 1;
  if (TypeOf(frame) == ETHERTYPE_ARP) {
    AnswerArp(frame);
  } else {
    TakeDatagram(frame);
  }
  return true;
}

// RFC 826
void Link::AnswerArp(std::string_view frame) {
  auto arp = HeaderAt<ether_arp>(frame, kLinkSize);
  if (ntohs(arp.ea_hdr.ar_op) != ARPOP_REQUEST) return;
  arp.ea_hdr.ar_op = htons(ARPOP_REPLY);
  std::swap(arp.arp_spa, arp.arp_tpa);
  std::ranges::copy(arp.arp_sha, arp.arp_tha);
  std::ranges::copy(kServiceMac, arp.arp_sha);
  SendFrame(SourceOf(frame), ETHERTYPE_ARP, StringOf(arp));
}

// Checksums are not looked at, since the guest may have left them to the card.
void Link::TakeDatagram(std::string_view frame) {
  const auto ip = HeaderAt<iphdr>(frame, kLinkSize);
  const size_t tcp_start = kLinkSize + kWordSize * ip.ihl;
  const auto tcp = HeaderAt<tcphdr>(frame, tcp_start);
  const size_t data_start = tcp_start + kWordSize * tcp.th_off;
  const size_t end = kLinkSize + ntohs(ip.tot_len);
  const bool is_a_fragment = (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) != 0;
  if (ip.protocol != IPPROTO_TCP || is_a_fragment || data_start > end || end > frame.size()) return;

  TakeSegment(
      {.mac = SourceOf(frame), .address = ip.saddr, .port = tcp.th_sport, .our_port = tcp.th_dport},
      {.sequence = ntohl(tcp.th_seq),
       .acknowledged = ntohl(tcp.th_ack),
       .flags = tcp.th_flags,
       .window = ntohs(tcp.th_win),
       .data = std::string(frame.substr(data_start, end - data_start))});
}

void Link::TakeSegment(const Peer& peer, const Segment& segment) {
  const Connection::Clock::time_point now = Connection::Clock::now();
  if (const auto known = connections_.find(peer); known != connections_.end()) {
    known->second.Take(segment, server_, now);
    return;
  }
  if (segment.flags & TH_RST) return;
  const bool opens_one =
      (segment.flags & (TH_SYN | TH_ACK)) == TH_SYN && ntohs(peer.our_port) == kHttpPort;
  if (!opens_one) {
    Send(peer, ResetFor(segment));
    return;
  }

  if (connections_.size() == kMaxConnections) {
    const auto last_heard = [](const auto& entry) { return entry.second.last_heard(); };
    connections_.erase(std::ranges::min_element(connections_, {}, last_heard));
    connections_ended_ += 1;
  }
  const auto first_sequence =
      static_cast<uint32_t>(now.time_since_epoch() / std::chrono::microseconds(4));
  connections_.try_emplace(peer, segment, first_sequence, now);
  connections_made_ += 1;
}

std::deque<std::string>& Link::Outgoing() {
  if (connections_.empty()) return outgoing_;
  const Connection::Clock::time_point now = Connection::Clock::now();
  for (auto& [peer, connection] : connections_) {
    for (const Segment& segment : connection.Emit(now)) Send(peer, segment);
  }
  connections_ended_ +=
      std::erase_if(connections_, [](const auto& entry) { return entry.second.is_over(); });
  return outgoing_;
}

void Link::Watch(Poller& poller) const {
  const auto awaits = [](const auto& entry) { return entry.second.awaits_the_guest(); };
  if (std::ranges::any_of(connections_, awaits)) poller.WakeWithin(Connection::kRetryTime);
}

void Link::Send(const Peer& peer, const Segment& segment) {
  const size_t size = sizeof(tcphdr) + segment.data.size();
  iphdr ip{};
  ip.version = IPVERSION;
  ip.ihl = sizeof(ip) / kWordSize;
  ip.tot_len = htons(sizeof(ip) + size);
  ip.ttl = 1;  // So that the guest routes no answer to anyone else.
  ip.protocol = IPPROTO_TCP;
  ip.saddr = address_;
  ip.daddr = peer.address;
  ip.check = InternetChecksum(StringOf(ip));

  tcphdr tcp{};
  tcp.th_sport = peer.our_port;
  tcp.th_dport = peer.port;
  tcp.th_seq = htonl(segment.sequence);
  tcp.th_ack = htonl(segment.acknowledged);
  tcp.th_off = sizeof(tcp) / kWordSize;
  tcp.th_flags = segment.flags;
  tcp.th_win = htons(segment.window);
  const std::array<uint32_t, 3> pseudo_header = {ip.saddr, ip.daddr,
                                                 htonl(IPPROTO_TCP << 16 | size)};
  tcp.th_sum = InternetChecksum(StringOf(pseudo_header) + StringOf(tcp) + segment.data);
  SendFrame(peer.mac, ETHERTYPE_IP, StringOf(ip) + StringOf(tcp) + segment.data);
}

// One that finds no room is lost, as on any network, and is sent again.
void Link::SendFrame(const MacAddress& to, uint16_t type, const std::string& payload) {
  if (outgoing_.size() == kMaxWaitingFrames) return;
  outgoing_.push_back(StringOf(to) + StringOf(kServiceMac) + StringOf(htons(type)) + payload);
  frames_sent_ += 1;
  bytes_sent_ += outgoing_.back().size();
}

Counts Link::counts() const {
  Counts counts = {{"mmds.rx_accepted", frames_taken_},
                   {"mmds.tx_frames", frames_sent_},
                   {"mmds.tx_bytes", bytes_sent_},
                   {"mmds.connections_created", connections_made_},
                   {"mmds.connections_destroyed", connections_ended_}};
  counts.merge(server_.counts());
  return counts;
}

}  // namespace kvmcore::metadata
