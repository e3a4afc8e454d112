// The C API's options for sandboxes that the Python package, and so its tests, do not reach.
#include <set>

#include "support/c_api.h"
#include "support/sandbox_root.h"

namespace kvmcore {
namespace {

TEST(CSandbox, LongChildrenOfOneCallEachDrawAMacAddress) {
  const SandboxRoot root;
  CMachine parent;
  ASSERT_OK(parent.Make({{"root", root.root},
                         {"image-dir", root.images},
                         {"cmdline", QuietBoot()},
                         {"memory", "256M"},
                         {"net", "user"}}));
  std::array<kvmcore_machine*, 2> children{};
  const COptions random = {{"mac", "random"}};
  ASSERT_OK(Took(kvmcore_machine_fork(parent.get(), 2, random.get(), children.data())));

  std::set<std::string> addresses;
  for (kvmcore_machine* child : children) {
    constexpr std::array<const char*, 3> kCommand = {"cat", "/sys/class/net/eth0/address", nullptr};
    kvmcore_result result = {};
    EXPECT_OK(Took(kvmcore_sandbox_exec(child, kCommand.data(), nullptr, 0, nullptr, &result)));
    addresses.insert(TakeText(result.output) + TakeText(result.errors));
    kvmcore_machine_free(child);
  }
  EXPECT_THAT(addresses,
              testing::ElementsAre(testing::StartsWith("02:"), testing::StartsWith("02:")));
}

}  // namespace
}  // namespace kvmcore
