#include "base/worker_pool.h"

#include <filesystem>
#include <fstream>
#include <latch>

#include "support/testing.h"

namespace kvmcore {
namespace {

int CountWorkers() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;  // It may have ended meanwhile.
    count += name == "io" ? 1 : 0;
  }
  return count;
}

TEST(WorkerPool, IdleThreadsEndAndOthersStartWhenThereIsWork) {
  std::latch all_at_once(4);
  std::atomic<bool> ran = false;
  WorkerPool pool(3);
  for (int i = 0; i < 3; ++i) ASSERT_OK(pool.Run({.work = [&] { all_at_once.arrive_and_wait(); }}));
  EXPECT_TRUE(Eventually([] { return CountWorkers() == 3; }));
  all_at_once.arrive_and_wait();
  EXPECT_TRUE(Eventually([] { return CountWorkers() == 0; }));

  ASSERT_OK(pool.Run({.work = [&] { ran = true; }}));
  EXPECT_TRUE(Eventually([&] { return ran.load(); }));
}

}  // namespace
}  // namespace kvmcore
