#include "../../vmm/warning_ration.h"

#include <gtest/gtest.h>

namespace vmm {
namespace {

WarningRation::Clock::time_point AtMinute(int minute) {
  return WarningRation::Clock::time_point(std::chrono::minutes(minute));
}

TEST(WarningRation, AllowsTwentyAtOnceAndThenTwoAMinute) {
  WarningRation ration;
  const auto allowed_at = [&](int minute) {
    int allowed = 0;
    while (allowed < 100 && ration.Take(std::to_string(allowed), AtMinute(minute))) ++allowed;
    return allowed;
  };
  EXPECT_EQ(allowed_at(0), 20);
  EXPECT_EQ(allowed_at(1), 2);
  EXPECT_EQ(allowed_at(1000), 20);
}

TEST(WarningRation, RepeatsOneOnlyAfterAMinute) {
  WarningRation ration;
  EXPECT_TRUE(ration.Take("the disk is full", AtMinute(0)));
  EXPECT_FALSE(ration.Take("the disk is full", AtMinute(0)));
  EXPECT_TRUE(ration.Take("the disk is full", AtMinute(1)));
}

}  // namespace
}  // namespace vmm
