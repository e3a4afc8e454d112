// The userfaultfd handler that people write first, and that Firecracker gives as its example: one
// thread that polls, reads a fault and copies one page.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <functional>
#include <thread>

#include "base/bits.h"
#include "kvmcore/memory/host_memory.h"
#include "paging/userfaultfd.h"
#include "support/must.h"

namespace kvmcore::bench {

class SimpleHandler {
 public:
  // Says where the contents of the page at an offset are.
  using Locate = std::function<const std::byte*(uint64_t)>;

  SimpleHandler(uint64_t size, Locate locate)
      : host_(Must(HostMemory::Anonymous(size, PageSize::kBase))), locate_(std::move(locate)) {
    Must(userfaultfd_.Register(host_.range()));
    thread_ = std::jthread([this] { Serve(); });
  }
  ~SimpleHandler() { eventfd_write(stop_.get(), 1); }

  const HostMemory& host() const { return host_; }

 private:
  void Serve() const {
    std::array<pollfd, 2> ready = {{{userfaultfd_.fd(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
    while (poll(ready.data(), ready.size(), -1) > 0 && ready[1].revents == 0) {
      userfaultfd_.ReadFaults([&](HostAddress address) {
        // A page that two threads wanted is already there the second time.
        userfaultfd_.Copy({address, kFrameSize}, locate_(address - host_.range().start))
            .IgnoreError();
      });
    }
  }

  const HostMemory host_;
  const Locate locate_;
  const Userfaultfd userfaultfd_ = Must(Userfaultfd::Open());
  const Fd stop_{eventfd(0, EFD_CLOEXEC)};
  std::jthread thread_;
};

}  // namespace kvmcore::bench
