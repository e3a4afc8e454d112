// For the tests that go past a limit. While it lives, this process and its children cannot map
// more than `room` beyond what it had, and it is killed after two minutes.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include "kvmcore/base/units.h"
#include "support/files.h"
#include "support/must.h"

namespace kvmcore {

class Cap {
 public:
  explicit Cap([[maybe_unused]] uint64_t room = 512_MiB) {
    getrlimit(RLIMIT_DATA, &before_);
#if !KVMCORE_SANITIZED  // Its shadow would count.
    const rlimit capped = {ProcessBytes(getpid(), "VmData") + room, before_.rlim_max};
    MustSucceed(setrlimit(RLIMIT_DATA, &capped), "setrlimit");
#endif
    alarm(120);
  }
  Cap(const Cap&) = delete;
  ~Cap() {
    alarm(0);
    setrlimit(RLIMIT_DATA, &before_);
  }

 private:
  rlimit before_{};
};

}  // namespace kvmcore
