// Decides which of a guest's packets a user network passes on, where that has a list of allowed
// peers. For the device's thread.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "kvmcore/devices/config.h"

namespace kvmcore::net {

class Firewall {
 public:
  static absl::StatusOr<Firewall> Of(const UserNetwork& network);

  // Whether any packet for the host's loopback can pass.
  bool admits_loopback() const;

  // These take Ethernet frames.
  bool Allows(std::span<const uint8_t> from_guest) const;
  // So that the guest can answer those who call a forwarded UDP port.
  void NoteDelivered(std::span<const uint8_t> to_guest);
  // The ICMP message that tells the guest of a refusal, so that its program fails at once.
  static std::vector<uint8_t> RefusalOf(std::span<const uint8_t> from_guest);

 private:
  struct Rule {
    uint32_t network;
    uint32_t mask;
    uint16_t port;
  };
  struct Caller {
    bool operator==(const Caller&) const = default;

    uint32_t address;
    uint16_t port;
  };

  bool AllowsPeer(uint32_t address, std::optional<uint16_t> port) const;

  std::vector<Rule> rules_;
  bool has_all_of_loopback_ = false;
  std::vector<uint16_t> forwarded_udp_ports_;
  std::deque<Caller> callers_;  // The latest last.
};

}  // namespace kvmcore::net
