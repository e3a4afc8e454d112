#include "boot/cmdline.h"

#include <gtest/gtest.h>

namespace kvmcore {
namespace {

TEST(KernelCommandLine, OnlyTheKernelsOwnWholeWordsAreTakenOut) {
  EXPECT_EQ(WithoutKernelParameter("noapic a noapic", "noapic"), " a ");
  for (const char* kept : {"", "noapictimer", "a=noapic", R"(a="b noapic c")", "a -- noapic"}) {
    EXPECT_EQ(WithoutKernelParameter(kept, "noapic"), kept);
  }
}

}  // namespace
}  // namespace kvmcore
