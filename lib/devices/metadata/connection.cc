#include "devices/metadata/connection.h"

#include <netinet/tcp.h>

#include <utility>

namespace kvmcore::metadata {
namespace {

constexpr size_t kSegmentSize = 536;  // Every host takes this much, so we need read no option.
constexpr int kMaxRetries = 100;

}  // namespace

Connection::Connection(const Segment& syn, uint32_t first_sequence, Clock::time_point now)
    : expected_(syn.sequence + 1),
      oldest_(first_sequence),
      guests_window_(syn.window),
      last_heard_(now),
      next_retry_(now + kRetryTime) {}

void Connection::Take(const Segment& segment, Server& server, Clock::time_point now) {
  last_heard_ = now;
  retries_ = 0;
  if (segment.flags & TH_RST) is_broken_ = true;
  if (segment.flags & TH_SYN) owes_a_segment_ = true;
  if (is_broken_ || !(segment.flags & TH_ACK)) return;

  if (!awaits_the_guest()) next_retry_ = now + kRetryTime;
  TakeAcknowledgement(segment, now);
  if (!is_open_) return;
  TakeData(segment);
  AnswerNextRequest(server);
}

void Connection::TakeAcknowledgement(const Segment& segment, Clock::time_point now) {
  const uint32_t count = segment.acknowledged - oldest_;
  const size_t most = is_open_ ? unacknowledged_.size() + (owes_a_fin() ? 1 : 0) : 1;
  if (count > most) return;
  guests_window_ = segment.window;
  if (count == 0) return;

  next_retry_ = now + kRetryTime;
  oldest_ += count;
  if (!std::exchange(is_open_, true)) return;
  has_closed_ = count > unacknowledged_.size();
  unacknowledged_.erase(0, count);
  sent_ -= std::min<size_t>(sent_, count);
}

void Connection::TakeData(const Segment& segment) {
  const bool closes = (segment.flags & TH_FIN) != 0;
  const bool is_the_next = segment.sequence == expected_;
  owes_a_segment_ |= !segment.data.empty() || closes || !is_the_next;
  if (!is_the_next || has_guest_closed_) return;

  const size_t taken = std::min(segment.data.size(), kMaxRequestSize - received_.size());
  received_.append(segment.data, 0, taken);
  has_guest_closed_ = closes && taken == segment.data.size();
  expected_ += taken + (has_guest_closed_ ? 1 : 0);
}

// One at a time, so that a guest that does not read makes us hold only one answer.
void Connection::AnswerNextRequest(Server& server) {
  if (is_closing_ || !unacknowledged_.empty()) return;
  std::optional<Server::Reply> reply = received_.empty() ? std::nullopt : server.Answer(received_);
  if (!reply) {
    is_closing_ = has_guest_closed_;
    return;
  }
  received_.erase(0, reply->request_size);
  unacknowledged_ = std::move(reply->bytes);
  is_closing_ = reply->closes;
}

Segment Connection::NewSegment(uint8_t flags, size_t offset, std::string data) const {
  return {.sequence = static_cast<uint32_t>(oldest_ + offset),
          .acknowledged = expected_,
          .flags = static_cast<uint8_t>(flags | TH_ACK),
          .window = static_cast<uint16_t>(kMaxRequestSize - received_.size()),
          .data = std::move(data)};
}

// It starts again from what the guest has, and tries a window that was closed with one byte.
void Connection::Retry(Clock::time_point now) {
  next_retry_ = now + kRetryTime;
  is_broken_ |= ++retries_ > kMaxRetries;
  sent_ = 0;
  guests_window_ = std::max<uint16_t>(guests_window_, 1);
  owes_a_segment_ = true;
}

std::vector<Segment> Connection::Emit(Clock::time_point now) {
  if (awaits_the_guest() && now >= next_retry_) Retry(now);
  std::vector<Segment> segments;
  const size_t sendable = std::min<size_t>(unacknowledged_.size(), guests_window_);
  while (sent_ < sendable) {
    const size_t size = std::min(kSegmentSize, sendable - sent_);
    segments.push_back(NewSegment(TH_PUSH, sent_, unacknowledged_.substr(sent_, size)));
    sent_ += size;
  }
  if (owes_a_fin() && sent_ == unacknowledged_.size()) {
    segments.push_back(NewSegment(TH_FIN, sent_++));
  }
  if (std::exchange(owes_a_segment_, false) && segments.empty()) {
    segments.push_back(NewSegment(is_open_ ? 0 : TH_SYN, sent_));
  }
  return segments;
}

}  // namespace kvmcore::metadata
