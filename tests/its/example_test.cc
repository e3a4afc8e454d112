#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(ItsExample, DeliversAnInterrupt) {
  EXPECT_EQ(Execute({KVMCORE_BINARY_DIR "/bin/its_emulator"}).out, "CPU 1 takes interrupt 8192\n");
}

}  // namespace
}  // namespace kvmcore
