// scripts/test takes each test to a host that can run it, so a skipped test is a failure.
#include <iostream>

#include "support/testing.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& run = *testing::UnitTest::GetInstance();
  std::cout << run.successful_test_count() << " passed, " << run.failed_test_count() << " failed, "
            << run.skipped_test_count() << " skipped\n";
  return status != 0 || run.skipped_test_count() != 0 || run.test_to_run_count() == 0 ? 1 : 0;
}
