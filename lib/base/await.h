// Waits for a guest, which may never answer.
#pragma once

#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/status.h"

namespace kvmcore {

// A time that is too long to count is taken for ten years.
inline std::chrono::steady_clock::time_point DeadlineAfter(std::chrono::milliseconds time) {
  return std::chrono::steady_clock::now() +
         std::min<std::chrono::milliseconds>(time, std::chrono::years(10));
}

// Returns once any of `wanted` is ready. It fails at the deadline, or once `stopped` is readable
// and none of them is.
template <size_t kCount>
absl::Status AwaitGuest(std::array<pollfd, kCount>& wanted,
                        std::chrono::steady_clock::time_point deadline, int stopped) {
  constexpr std::chrono::milliseconds kLongestPoll = std::chrono::hours(1);
  std::array<pollfd, kCount + 1> all{};
  std::ranges::copy(wanted, all.begin());
  all.back() = {.fd = stopped, .events = POLLIN, .revents = 0};
  while (true) {
    const auto left = ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return absl::DeadlineExceededError("the guest has not answered in time");
    const int count =
        poll(all.data(), all.size(), static_cast<int>(std::min(left, kLongestPoll).count()));
    if (count <= 0) continue;
    if (count == 1 && all.back().revents != 0) return absl::AbortedError("the guest has stopped");
    std::copy_n(all.begin(), kCount, wanted.begin());
    return absl::OkStatus();
  }
}

}  // namespace kvmcore
