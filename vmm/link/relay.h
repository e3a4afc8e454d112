// Carries bytes both ways between two streams.
#pragma once

#include <poll.h>

#include <cstddef>
#include <span>

namespace vmm {

// Neither of its calls blocks. Each returns how many bytes it has moved.
class Stream {
 public:
  static constexpr ptrdiff_t kEnded = -1;

  virtual ~Stream() = default;
  virtual int fd() const = 0;
  // If that is none, these add what they wait for to `events`.
  virtual ptrdiff_t Read(std::span<std::byte> room, int& events) = 0;
  virtual ptrdiff_t Write(std::span<const std::byte> bytes, int& events) = 0;
};

// Returns once one of the two has ended, and what it sent before has been passed on.
void Relay(int local_socket, Stream& remote);

}  // namespace vmm
