// GoogleTest, with matchers for `absl::Status`.
#pragma once

#include <chrono>
#include <string>
#include <thread>

#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kvmcore/base/units.h"
#include "support/must.h"

namespace kvmcore {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

using Code = absl::StatusCode;

MATCHER_P(HasCode, code, "fails with the code " + absl::StatusCodeToString(code)) {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code;
}

// For a fact that the message must give, such as a name, a value or a limit, and not its wording.
MATCHER_P(FailsWith, text, "fails with a message that holds " + testing::PrintToString(text)) {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return !status.ok() && std::string(status.message()).find(text) != std::string::npos;
}

// The fact tells apart two causes that have the same code.
inline auto FailsAs(Code code, const std::string& fact = "") {
  return AllOf(HasCode(code), FailsWith(fact));
}

// For the standard error of a `vmm` with a memory limit. Whether its guest thrashes depends on how
// busy the host is, so that warning alone may be there.
inline auto WarnsOfNothingButThrashing() {
  return testing::MatchesRegex("(vmm: warning: [^\n]*thrashing[^\n]*\n)?");
}

#define EXPECT_OK(result) EXPECT_EQ(::kvmcore::StatusOf(result), absl::OkStatus())
#define ASSERT_OK(result) ASSERT_EQ(::kvmcore::StatusOf(result), absl::OkStatus())

// Whether `condition` comes true within a minute.
template <typename Condition>
[[nodiscard]] bool Eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

// Gives another thread time to do something that it must not do.
inline void Dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

}  // namespace kvmcore
