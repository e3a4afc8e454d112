// An owned file descriptor. Thread-compatible.
#pragma once

#include <unistd.h>

#include <utility>

namespace kvmcore {

class Fd {
 public:
  Fd() = default;
  // Takes over `fd`. A negative one gives an empty `Fd`.
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    const Fd closed(std::exchange(fd_, std::exchange(other.fd_, -1)));
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }  // Negative if it is empty.
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace kvmcore
