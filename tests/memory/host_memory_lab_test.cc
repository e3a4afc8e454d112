#include <fstream>

#include "support/files.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(HostMemory, TakesHugePagesFromThePool) {
  ASSERT_TRUE(InLab()) << "this test changes a kernel setting";
  EXPECT_THAT(HostMemory::Anonymous(4_MiB, PageSize::kHuge), FailsWith("vm.nr_hugepages"));
  std::ofstream("/proc/sys/vm/nr_hugepages") << 2;
  {
    const HostMemory memory = Must(HostMemory::Anonymous(4_MiB, PageSize::kHuge));
    memory.data()[3_MiB] = std::byte{1};
    EXPECT_THAT(ReadFile("/proc/meminfo"), testing::ContainsRegex("HugePages_Free: +1\n"));
  }
  std::ofstream("/proc/sys/vm/nr_hugepages") << 0;
}

}  // namespace
}  // namespace kvmcore
