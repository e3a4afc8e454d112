#include "kvmcore/kvm/kvm.h"

#include <sys/fsuid.h>

#include "support/files.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(Kvm, SaysWhyItCannotBeOpened) {
  const ScratchDirectory files;
  EXPECT_THAT(Kvm::Open(files.path() / "kvm"), FailsAs(Code::kNotFound, "virtualization"));
  const std::string device = files.Write("kvm", "");
  EXPECT_THAT(Kvm::Open(device), FailsAs(Code::kFailedPrecondition, "KVM"));

  std::filesystem::permissions(device, std::filesystem::perms::none);
  const int user = setfsuid(65534);  // Root would get in regardless.
  EXPECT_THAT(Kvm::Open(device), FailsWith("Permission denied; join its group"));
  setfsuid(user);
}

}  // namespace
}  // namespace kvmcore
