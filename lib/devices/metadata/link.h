// Takes a card's frames for its `MetadataService`, and makes the answers: ARP, IPv4, and the
// headers of TCP. For the card's thread.
#pragma once

#include <netinet/in.h>

#include <deque>
#include <memory>

#include <absl/status/statusor.h>

#include "devices/metadata/connection.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::metadata {

// In network order.
absl::StatusOr<in_addr_t> ParseServiceAddress(const std::string& text);

class Link {
 public:
  static absl::StatusOr<std::unique_ptr<Link>> Create(const MetadataService& config);

  Server& server() { return server_; }

  // Whether the frame, which begins at `offset`, is for the service and so must go no further.
  bool Intercept(const VirtioChain& packet, size_t offset);
  // The same, for a frame that has been copied.
  bool Intercept(std::string_view frame);
  // The frames for the guest. The caller removes those that it has delivered.
  std::deque<std::string>& Outgoing();
  void Watch(Poller& poller) const;

  Counts counts() const;  // From any thread.

 private:
  // All in network order.
  struct Peer {
    auto operator<=>(const Peer&) const = default;

    MacAddress mac;
    in_addr_t address;
    uint16_t port;
    uint16_t our_port;
  };

  Link(const MetadataService& config, in_addr_t address) : server_(config), address_(address) {}

  bool IsForUs(std::string_view frame) const;
  void AnswerArp(std::string_view frame);
  void TakeDatagram(std::string_view frame);
  void TakeSegment(const Peer& peer, const Segment& segment);
  void Send(const Peer& peer, const Segment& segment);
  void SendFrame(const MacAddress& to, uint16_t type, const std::string& payload);

  Server server_;
  const in_addr_t address_;
  std::map<Peer, Connection> connections_;
  std::deque<std::string> outgoing_;
  Count frames_taken_;
  Count frames_sent_;
  Count bytes_sent_;
  Count connections_made_;
  Count connections_ended_;
};

}  // namespace kvmcore::metadata
