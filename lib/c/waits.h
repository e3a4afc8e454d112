// Waits that end once a call is cancelled or its guest has stopped.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>

#include "base/event.h"

namespace kvmcore::c {

// Joins the two into one descriptor, which is readable from then on.
class Interruption {
 public:
  // `ended` is as `Guest::ended`, or negative.
  static absl::StatusOr<std::unique_ptr<Interruption>> Of(const std::stop_token& cancel, int ended);

  int fd() const { return either_.get(); }

  // Writes all of `bytes` to a descriptor of the caller's, whose flags are not ours to change.
  // False with `errno` set if that fails, or if it has no room once we are interrupted.
  bool Write(int fd, std::string_view bytes) const;

 private:
  explicit Interruption(const std::stop_token& cancel);

  const Event cancelled_;
  const Fd either_;
  const std::stop_callback<std::function<void()>> on_cancel_;
};

}  // namespace kvmcore::c
