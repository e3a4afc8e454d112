#include "outlet.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include <climits>

namespace vmm {
namespace {

bool AwaitRoom(int fd, std::chrono::milliseconds time) {
  pollfd ready = {.fd = fd, .events = POLLOUT, .revents = 0};
  return poll(&ready, 1, static_cast<int>(time.count())) > 0;
}

}  // namespace

// The descriptor is shared with other processes, and so cannot be made non-blocking. But a pipe
// that has any room takes PIPE_BUF bytes, and a terminal one.
size_t Outlet::WriteWithoutWaiting(std::string_view bytes) {
  const size_t step = bytes.size() > 1 && isatty(fd_) != 0 ? 1 : PIPE_BUF;
  size_t done = 0;
  while (error_ == 0 && done < bytes.size() && AwaitRoom(fd_, {})) {
    const ssize_t count = write(fd_, &bytes[done], std::min(step, bytes.size() - done));
    if (count > 0) {
      done += count;
    } else if (errno == EAGAIN || errno == EINTR) {
      break;
    } else {
      error_ = errno;
      if (on_error_) on_error_();
    }
  }
  return error_ == 0 ? done : bytes.size();
}

void Outlet::Write(std::string_view bytes) {
  Lock lock(mutex_);
  if (backlog_.empty()) {
    bytes.remove_prefix(WriteWithoutWaiting(bytes));
    if (bytes.empty()) return;
    last_taken_ = Clock::now();
  }
  while (backlog_.size() >= kCapacity && Clock::now() < last_taken_ + kPatience) {
    changed_.wait_until(lock, last_taken_ + kPatience);
  }
  if (backlog_.size() >= kCapacity) {
    dropped_ += bytes.size();
    return;
  }
  backlog_.insert(backlog_.end(), bytes.begin(), bytes.end());
  if (!writer_.joinable()) writer_ = std::jthread(std::bind_front(&Outlet::WriteBacklog, this));
  changed_.notify_all();
}

void Outlet::WriteBacklog(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !backlog_.empty(); }) &&
         !stop.stop_requested()) {
    lock.unlock();
    const bool has_room = AwaitRoom(fd_, std::chrono::milliseconds(100));
    lock.lock();
    if (!has_room) continue;
    const auto end = backlog_.begin() + std::min<ptrdiff_t>(std::ssize(backlog_), PIPE_BUF);
    const size_t written = WriteWithoutWaiting(std::string(backlog_.begin(), end));
    backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<ptrdiff_t>(written));
    last_taken_ = Clock::now();
    changed_.notify_all();
  }
}

void Outlet::Drain() {
  Lock lock(mutex_);
  while (!backlog_.empty() && Clock::now() < drain_deadline_) {
    changed_.wait_for(lock, std::chrono::milliseconds(100));
  }
  dropped_ += backlog_.size();
  backlog_.clear();
}

void Outlet::Hurry() {
  const Lock lock(mutex_);
  drain_deadline_ = std::min(drain_deadline_, Clock::now() + kPatience);
}

uint64_t Outlet::dropped() const {
  const Lock lock(mutex_);
  return dropped_;
}

int Outlet::error() const {
  const Lock lock(mutex_);
  return error_;
}

}  // namespace vmm
