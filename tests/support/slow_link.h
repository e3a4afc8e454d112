// Joins two sockets as a network would, with a delay and a rate in each direction.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "kvmcore/base/units.h"
#include "support/sockets.h"

namespace kvmcore {

struct LinkSpeed {
  double bytes_a_second = 1e12;
  std::chrono::microseconds delay = {};
};

// Its end waits until both sockets' peers have closed.
class SlowLink {
 public:
  SlowLink(Fd one, Fd other, LinkSpeed speed)
      : one_(std::move(one)),
        other_(std::move(other)),
        forth_(one_, other_, speed),
        back_(other_, one_, speed) {}

  // From the first socket to the second.
  uint64_t bytes_carried() const { return forth_.bytes(); }

 private:
  using Clock = std::chrono::steady_clock;

  class Direction {
   public:
    Direction(const Fd& from, const Fd& to, LinkSpeed speed)
        : reader_([this, &from, speed] { Read(from, speed); }),
          writer_([this, &to] { Write(to); }) {}

    uint64_t bytes() const { return bytes_; }

   private:
    struct Packet {
      std::string bytes;  // None at the end.
      Clock::time_point arrival;
    };

    // It reads a little ahead of the wire, so that oversleeping does not leave that idle.
    void Read(const Fd& from, LinkSpeed speed) {
      constexpr std::chrono::milliseconds kQueueTime(10);
      Clock::time_point wire_is_free;
      for (size_t size = 1; size != 0;) {
        std::string bytes(64_KiB, '\0');
        size = std::max<ssize_t>(recv(from.get(), bytes.data(), bytes.size(), 0), 0);
        bytes.resize(size);
        bytes_ += size;
        const std::chrono::duration<double> time(static_cast<double>(size) / speed.bytes_a_second);
        wire_is_free = std::max(wire_is_free, Clock::now()) + duration_cast<Clock::duration>(time);
        Queue({.bytes = std::move(bytes), .arrival = wire_is_free + speed.delay});
        std::this_thread::sleep_until(wire_is_free - kQueueTime);
      }
    }

    void Queue(Packet packet) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return packets_.size() < 64; });
      packets_.push_back(std::move(packet));
      changed_.notify_all();
    }

    Packet Dequeue() {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !packets_.empty(); });
      Packet packet = std::move(packets_.front());
      packets_.pop_front();
      changed_.notify_all();
      return packet;
    }

    void Write(const Fd& to) {
      for (Packet packet = Dequeue(); !packet.bytes.empty(); packet = Dequeue()) {
        std::this_thread::sleep_until(packet.arrival);
        send(to.get(), packet.bytes.data(), packet.bytes.size(), MSG_NOSIGNAL);
      }
      shutdown(to.get(), SHUT_WR);
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Packet> packets_;
    std::atomic<uint64_t> bytes_ = 0;
    std::jthread reader_;
    std::jthread writer_;
  };

  const Fd one_;
  const Fd other_;
  Direction forth_;
  Direction back_;
};

}  // namespace kvmcore
