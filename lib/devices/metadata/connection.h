// The server's end of one TCP connection (RFC 9293), with only what a link inside a card needs:
// segments come in order, and there is no congestion. For the card's thread.
#pragma once

#include <vector>

#include "devices/metadata/server.h"

namespace kvmcore::metadata {

// Its numbers are in the host's order.
struct Segment {
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  uint8_t flags = 0;  // TH_SYN and so on.
  uint16_t window = 0;
  std::string data = {};
};

class Connection {
 public:
  using Clock = Server::Clock;

  static constexpr std::chrono::milliseconds kRetryTime{300};

  Connection(const Segment& syn, uint32_t first_sequence, Clock::time_point now);

  void Take(const Segment& segment, Server& server, Clock::time_point now);
  // What can be sent now, or must be sent again.
  std::vector<Segment> Emit(Clock::time_point now);

  bool awaits_the_guest() const { return !is_open_ || !unacknowledged_.empty() || owes_a_fin(); }
  bool is_over() const { return is_broken_ || (has_closed_ && has_guest_closed_); }
  Clock::time_point last_heard() const { return last_heard_; }

 private:
  bool owes_a_fin() const { return is_closing_ && !has_closed_; }
  void TakeAcknowledgement(const Segment& segment, Clock::time_point now);
  void TakeData(const Segment& segment);
  void AnswerNextRequest(Server& server);
  Segment NewSegment(uint8_t flags, size_t offset, std::string data = {}) const;
  void Retry(Clock::time_point now);

  bool is_open_ = false;  // The guest has acknowledged our SYN.
  bool is_closing_ = false;
  bool has_closed_ = false;  // It has acknowledged our FIN.
  bool has_guest_closed_ = false;
  bool is_broken_ = false;

  uint32_t expected_;  // The guest's next sequence number.
  std::string received_;
  bool owes_a_segment_ = true;

  uint32_t oldest_;  // Our sequence number for the first of `unacknowledged_`, or for the SYN.
  std::string unacknowledged_;
  size_t sent_ = 0;  // Of those. One more once the FIN has gone.
  uint16_t guests_window_;

  Clock::time_point last_heard_;
  Clock::time_point next_retry_;
  int retries_ = 0;
};

}  // namespace kvmcore::metadata
