// Debian's kernel with hot-pluggable memory.
#include "support/api.h"
#include "support/linux.h"
#include "support/root_disk.h"

namespace kvmcore {
namespace {

void GrowUseAndShrink(uint64_t mebibytes, std::vector<std::string> flags) {
  const RootDisk disk(
      fmt::format("until [ $(awk '/MemTotal/ {{ print $2 }}' /proc/meminfo) -gt {} ]; do sleep "
                  "0.5; done; memcheck {}; sleep 1000",
                  (mebibytes + 128) * 1024, mebibytes));
  flags.insert(flags.end(), {"--disk", disk.path(), "--hotplug-memory", "8G"});
  ServedVmm vmm(
      LinuxGuest{.cmdline = "root=/dev/vda rw memhp_default_state=online_movable"}.Command(flags));
  const auto resize = [&](uint64_t size) {
    EXPECT_EQ(vmm.Ctl({"resize", std::to_string(size)}).status, 0);
    for (int tries = 0; tries < 300 && vmm.Get("/hotplug/memory", "plugged_size_mib") != size;
         ++tries)
      sleep(1);
    return vmm.Get("/kvmcore/stats", "count");
  };
  const uint64_t slots = resize(0);
  EXPECT_EQ(resize(mebibytes), slots + mebibytes / 2);
  vmm.process.AwaitOutput("wrong");
  const uint64_t grown = ProcessBytes(vmm.process.pid(), "RssAnon");
  EXPECT_EQ(resize(0), slots);
  const uint64_t shrunk = ProcessBytes(vmm.process.pid(), "RssAnon");
  std::cout << "Resident: " << FormatSize(grown) << ", then " << FormatSize(shrunk) << '\n';
  EXPECT_LT(shrunk + mebibytes * 1_MiB * 2 / 3, grown);
  EXPECT_LT(shrunk, 270_MiB);
  vmm.Ctl({"stop"});
  const Outcome outcome = vmm.process.Wait();
  EXPECT_THAT(outcome.out, HasSubstr(" 0 wrong"));
  EXPECT_THAT(outcome.err, WarnsOfNothingButThrashing());
}

TEST(LinuxHotplug, LongGrowsByAGibibyteAndGivesItBack) { GrowUseAndShrink(1024, {}); }
TEST(LinuxHotplug, LongUnderAMemoryLimit) { GrowUseAndShrink(256, {"--memory-limit", "320M"}); }

}  // namespace
}  // namespace kvmcore
