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

MATCHER_P(FailsWith, text, "fails with a message that holds " + testing::PrintToString(text)) {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return !status.ok() && std::string(status.message()).find(text) != std::string::npos;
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
