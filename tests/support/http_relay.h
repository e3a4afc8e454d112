// Stands on loopback in front of an HTTP server there, and makes it seem far away, or faulty.
#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <random>
#include <thread>

#include "kvmcore/base/fd.h"

namespace kvmcore {

struct RelayHabits {
  std::chrono::milliseconds delay = {};  // Added to each request.
  double bytes_a_second = 1e12;          // Of each connection's answers.
  int fails_one_in = 0;                  // In one of several ways. Never, if it is zero.
};

class HttpRelay {
 public:
  struct Counts {
    uint64_t requests = 0;
    uint64_t reads = 0;  // The GET requests among them.
    uint64_t faults = 0;
    uint64_t bytes_up = 0;
    uint64_t bytes_down = 0;
  };

  explicit HttpRelay(uint16_t server_port, RelayHabits habits = {});
  ~HttpRelay();

  uint16_t port() const { return port_; }
  Counts counts() const;
  // While it is out, it closes each connection at its next request.
  void SetOut(bool is_out) { is_out_ = is_out; }
  // Meanwhile it answers each request as S3 does once credentials have run out.
  void SetExpired(bool has_expired) { has_expired_ = has_expired; }

 private:
  enum class Fault : uint8_t {
    kSlowDown,
    kInternalError,
    kDropTheRequest,
    kDropTheAnswer,
    kCutTheAnswer,
    kFlipAByte,
    kStall,
    kNone,
  };

  struct Client {
    Fd socket;
    std::jthread thread = {};
  };

  void Listen();
  // False once the connection has ended.
  bool PassOneRequest(const Fd& client, const Fd& server, std::string& buffer);
  bool PassAnswer(const Fd& client, const Fd& server, Fault fault, std::string& buffer);
  Fault CountAndChoose(const std::string& head);

  const uint16_t server_port_;
  const RelayHabits habits_;
  const Fd listener_;
  const uint16_t port_;
  std::atomic<bool> is_out_ = false;
  std::atomic<bool> has_expired_ = false;
  mutable std::mutex mutex_;
  Counts counts_;
  std::minstd_rand random_{1};
  std::list<Client> clients_;
  std::jthread thread_;
};

// The one that a socket was given when it was bound to port 0.
uint16_t PortOf(const Fd& socket);

}  // namespace kvmcore
