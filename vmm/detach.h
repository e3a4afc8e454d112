// --detach: the caller's process ends as soon as the guest takes requests, and a new one runs it.
#pragma once

#include <unistd.h>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace vmm {

class Detached {
 public:
  // Call it before there is any thread. It returns only in the new process, which has no terminal,
  // input or output. The caller's passes on that one's errors, and its status if it ends early.
  static absl::StatusOr<Detached> Begin();

  // Lets the caller go. False if that one has been interrupted, and so wants no guest.
  bool AnnounceReady() const { return write(ready_.get(), "", 1) == 1; }

 private:
  explicit Detached(kvmcore::Fd ready) : ready_(std::move(ready)) {}

  kvmcore::Fd ready_;
};

}  // namespace vmm
