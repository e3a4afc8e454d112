// `vmm run --memory-limit` with Debian's kernel.
#include <sys/prctl.h>

#include <regex>

#include "support/linux.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct PagedLinux : testing::Test {
  PagedLinux() {
    const Outcome cpio =
        Execute({"sh", "-c", R"sh(cd "$(dirname "$0")" && echo memcheck | cpio --quiet -oH newc)sh",
                 GuestPath("memcheck")});
    guest.initrd = files.Write("initrd", ReadFile(guest.initrd) + cpio.out);
  }

  // The arm64 lab evicts some hundreds of pages a second. The kernel's own take it past the limit.
  static constexpr uint64_t kTimes = kOnArm64 ? 1 : 3;

  // Returns how many "ready" interrupts the guest took.
  int Fill(uint64_t limit, std::vector<std::string> flags = {}) {
    guest.cmdline = fmt::format(R"(-- sh -c "/memcheck {}; grep HYP /proc/interrupts")",
                                kTimes * limit / 1_MiB);
    flags.insert(flags.end(), {"--memory-limit", fmt::format("{}B", limit)});
    // Or `vmm`'s own stacks and heap may grow by 2 MiB at a time, which is not guest memory. Under
    // so small a limit the pager uses no huge pages anyway.
    MustSucceed(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "prctl");
    Process vmm(guest.Command(flags));
    MustSucceed(prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0), "prctl");
    uint64_t peak = 0;  // Includes `vmm`'s own memory.
    std::jthread sampler([&, pid = vmm.pid()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); Dawdle()) peak = std::max(peak, ProcessBytes(pid, "RssAnon"));
    });
    vmm.AwaitOutput("Power down");
    sampler = {};
    const Outcome outcome = vmm.Wait();

    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out,
                HasSubstr(fmt::format("checked {} words, 0 wrong", kTimes * limit / 8)));
    EXPECT_THAT(peak, AllOf(testing::Gt(limit * 9 / 10), testing::Le(limit * 105 / 100)));
    std::smatch count;
    const int ready = std::regex_search(outcome.out, count, std::regex("HYP: +([0-9]+)"))
                          ? std::stoi(count[1])
                          : 0;
    std::cout << "Peak " << FormatSize(peak) << " of " << FormatSize(limit) << ", HYP " << ready
              << '\n';
    return ready;
  }

  const ScratchDirectory files;
  LinuxGuest guest = {.memory = "512M"};
};

// Enabling asynchronous faults causes one interrupt by itself. arm64 has none.
TEST_F(PagedLinux, FillsMoreThanItsLimit) { EXPECT_EQ(Fill(64_MiB) > 10, !kOnArm64); }

TEST_F(PagedLinux, LongWithoutAsynchronousFaults) {
  guest.cpus = 2;
  EXPECT_EQ(Fill(64_MiB, {"--no-async-faults"}), 0);
}

TEST_F(PagedLinux, AFullDiskStopsIt) {
  ASSERT_TRUE(InLab()) << "this test fills a disk";
  const ScratchDirectory disk(kDiskDirectory);
  const uint64_t room = std::filesystem::space(disk.path()).available;
  ASSERT_EQ(
      Execute({"fallocate", "-l", std::to_string(room - 4_MiB), disk.path() / "filler"}).status, 0);
  const Outcome outcome = Execute(guest.Command({"--memory-limit", "32M"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("'/var/tmp'"), HasSubstr("No space left")));
}

TEST_F(PagedLinux, IsRefusedWithoutUserfaultfd) {
  ASSERT_TRUE(InLab()) << "this test needs root, and a default kernel";
  const Outcome outcome = Execute(
      {"sh", "-c",
       R"(cp "$0" /tmp/vmm && exec setpriv --reuid 65534 /tmp/vmm run --kernel none --memory-limit 32)",
       VmmPath()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("not permitted"), HasSubstr("/dev/userfaultfd")));
}

}  // namespace
}  // namespace kvmcore
