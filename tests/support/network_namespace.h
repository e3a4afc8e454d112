// Moves this thread, and what it starts, into a network of its own.
#pragma once

#include <fcntl.h>
#include <sched.h>

#include "support/must.h"
#include "support/process.h"

namespace kvmcore {

class NetworkNamespace {
 public:
  static constexpr uint32_t kTapAddress = 0xc0a8'0701;

  NetworkNamespace() {
    MustSucceed(unshare(CLONE_NEWNET), "unshare");
    Run("ip link set lo up");
  }
  ~NetworkNamespace() { setns(outside_.get(), CLONE_NEWNET); }

  static void AddTap() {
    Run("ip tuntap add tap0 mode tap; ip address add 192.168.7.1/24 dev tap0; ip link set tap0 up");
  }
  static void AddTwoBridgedTaps() {
    Run("ip link add br0 address 02:00:00:00:00:01 type bridge; for tap in tap0 tap1; do "
        "ip tuntap add $tap mode tap; ip link set $tap master br0 up; done; "
        "ip address add 192.168.7.1/24 dev br0; ip link set dev br0 up");
  }

 private:
  static void Run(const std::string& script) {
    const Outcome outcome = Execute({"sh", "-ec", script});
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
  }

  const Fd outside_{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
};

}  // namespace kvmcore
