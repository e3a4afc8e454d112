#include <fcntl.h>

#include "base/mapping.h"
#include "kvmcore/base/fd.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(HostMemory, IsAlignedForHugePages) {
  EXPECT_EQ(
      Must(HostMemory::Anonymous(HugePageSize() + 4_KiB)).range().start.value() % HugePageSize(),
      0);
}

TEST(HostMemory, ASliceKeepsAMemoryFileOpen) {
  const HostMemory slice = Must(HostMemory::Memfd(8_KiB)).Slice(4_KiB, 1_MiB);
  EXPECT_EQ(slice.size(), 4_KiB);
  ASSERT_EQ(pwrite(slice.fd(), "x", 1, static_cast<off_t>(slice.offset())), 1);
  EXPECT_EQ(slice.data()[0], std::byte{'x'});
  EXPECT_NE(ftruncate(slice.fd(), 0), 0);
}

TEST(HostMemory, OnlyASharedFileIsWritten) {
  const ScratchDirectory files;
  const std::string path = files.Write("ram", std::string(4_KiB, 'a') + std::string(4_KiB, 'b'));
  const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  const HostMemory copy = Must(HostMemory::File(file.get(), 4_KiB, 4_KiB, Sharing::kCopyOnWrite));
  copy.data()[0] = std::byte{'c'};
  Must(HostMemory::File(file.get(), 4_KiB, 4_KiB, Sharing::kShared)).data()[1] = std::byte{'s'};
  EXPECT_EQ(ReadFile(path).substr(4_KiB, 3), "bsb");
  EXPECT_EQ(copy.data()[1], std::byte{'b'});
  EXPECT_THAT(HostMemory::File(file.get(), 4_KiB, 8_KiB, Sharing::kShared), FailsWith("has 8192"));
}

TEST(HostMemory, RefusesImpossibleSizes) {
  for (const uint64_t size : {uint64_t{0}, uint64_t{100}, -4_KiB}) {
    EXPECT_THAT(HostMemory::Anonymous(size), FailsWith("whole 4 KiB pages"));
  }
  EXPECT_THAT(HostMemory::Anonymous(4_KiB, PageSize::kHuge), FailsWith("whole number of 2 MiB"));
}

}  // namespace
}  // namespace kvmcore
