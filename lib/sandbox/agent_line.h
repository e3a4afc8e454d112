// What the host's requests to an agent have in common.
#pragma once

#include "base/await.h"
#include "sandbox/wire/failure.h"

namespace kvmcore::sandbox {

// For an agent that has nothing to do but answer. A guest that boots on an emulated host takes
// long.
inline constexpr std::chrono::minutes kAgentPatience(5);

// A wait that has failed, on its way through the code that we share with the agent.
class WaitFailure : public std::exception {
 public:
  explicit WaitFailure(absl::Status status) : status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

// `deadline` is asked for each wait.
inline wire::Line::Waiter WaitUntil(std::function<std::chrono::steady_clock::time_point()> deadline,
                                    int stopped) {
  return [deadline = std::move(deadline), stopped](int socket, int16_t events) {
    std::array<pollfd, 1> ready = {{{socket, events, 0}}};
    absl::Status waited = AwaitGuest(ready, deadline(), stopped);
    if (!waited.ok()) throw WaitFailure(std::move(waited));
  };
}

// Turns what `talk` throws into its result. The guest chooses an error's number, so few are told
// apart.
template <typename Talk>
auto Catching(const Talk& talk) -> std::invoke_result_t<Talk> try {
  return talk();
} catch (const WaitFailure& failure) {
  return failure.status();
} catch (const wire::Error& error) {
  switch (error.number()) {
    case ENOENT:
      return absl::NotFoundError(error.what());
    case EACCES:
      return absl::PermissionDeniedError(error.what());
    case EINVAL:
    case E2BIG:
      return absl::InvalidArgumentError(error.what());
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
      return absl::ResourceExhaustedError(error.what());
    case ECONNRESET:
      return absl::UnavailableError("the connection to the guest has ended");
    default:
      return absl::FailedPreconditionError(error.what());
  }
}

inline wire::Fields NewRequest() { return wire::Fields().Add("version", wire::kVersion); }

}  // namespace kvmcore::sandbox
