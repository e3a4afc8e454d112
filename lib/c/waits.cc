#include "c/waits.h"

#include <sys/epoll.h>

#include <climits>

#include "base/await.h"

namespace kvmcore::c {

Interruption::Interruption(const std::stop_token& cancel)
    : either_(epoll_create1(EPOLL_CLOEXEC)), on_cancel_(cancel, [this] { cancelled_.Signal(); }) {}

absl::StatusOr<std::unique_ptr<Interruption>> Interruption::Of(const std::stop_token& cancel,
                                                               int ended) {
  std::unique_ptr<Interruption> made(new Interruption(cancel));
  RETURN_IF_ERROR(made->cancelled_.status());
  for (const int cause : {made->cancelled_.fd(), ended}) {
    epoll_event event = {.events = EPOLLIN, .data = {}};
    if (cause >= 0 && epoll_ctl(made->fd(), EPOLL_CTL_ADD, cause, &event) != 0) {
      return ResourceExhausted("out of descriptors; raise ulimit -n");
    }
  }
  return made;
}

// A pipe that has room takes PIPE_BUF bytes without waiting.
bool Interruption::Write(int fd, std::string_view bytes) const {
  while (!bytes.empty()) {
    std::array<pollfd, 1> room = {{{fd, POLLOUT, 0}}};
    if (!AwaitGuest(room, std::chrono::steady_clock::time_point::max(), this->fd()).ok()) {
      errno = ECANCELED;
      return false;
    }
    const ssize_t count = write(fd, bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
    if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace kvmcore::c
