#include "../../vmm/warning_ration.h"

#include <gtest/gtest.h>

namespace vmm {
namespace {

TEST(WarningRation, AllowsTwentyAtOnceAndThenTwoAMinute) {
  WarningRation ration;
  const auto allowed_at = [&](std::chrono::minutes time) {
    int allowed = 0;
    while (allowed < 100 && ration.Take(WarningRation::Clock::time_point(time))) ++allowed;
    return allowed;
  };
  EXPECT_EQ(allowed_at(std::chrono::minutes(0)), 20);
  EXPECT_EQ(allowed_at(std::chrono::minutes(1)), 2);
  EXPECT_EQ(allowed_at(std::chrono::days(1)), 20);
}

}  // namespace
}  // namespace vmm
