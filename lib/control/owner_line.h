// The socket between a program and a `vmm` that it has started with --owned. The `vmm` reports on
// it, and ends its run once the other end has gone. Both are of one release.
#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>

#include "kvmcore/machine/machine.h"

namespace kvmcore::control {

inline constexpr int kOwnerLine = 3;  // Its number in the `vmm`. It carries whole messages.
// With --owners-env, this is a file of a sandbox's variables, each ended by a zero byte. They may
// be secrets, and any user can read a command line.
inline constexpr int kOwnersVariables = 4;

struct OwnerReport {
  enum class Kind : uint8_t { kReady, kEnded, kFailed };

  static OwnerReport Ready() { return {.kind = Kind::kReady}; }
  static OwnerReport Ended(StopReason reason) {
    return {.kind = Kind::kEnded, .detail = static_cast<uint8_t>(reason)};
  }
  static OwnerReport Failed(const absl::Status& error) {
    OwnerReport report = {.kind = Kind::kFailed, .detail = static_cast<uint8_t>(error.code())};
    error.message().copy(report.message.data(), report.message.size() - 1);
    return report;
  }

  // Nothing if none is waiting. `flags` are as for recv(2).
  static std::optional<OwnerReport> Receive(int line, int flags) {
    OwnerReport report;
    if (recv(line, &report, sizeof(report), flags | MSG_DONTWAIT) != sizeof(report)) return {};
    report.message.back() = '\0';
    return report;
  }

  // Of one that is not `kReady`.
  absl::StatusOr<StopReason> outcome() const {
    if (kind == Kind::kEnded) return static_cast<StopReason>(detail);
    const auto code =
        detail == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(detail);
    return absl::Status(code, message.data());
  }

  Kind kind = Kind::kFailed;
  uint8_t detail = 0;  // The reason, or the error's code.
  std::array<char, 4000> message = {};
};

}  // namespace kvmcore::control
