#include "machine/needs.h"

#include "arch/arch.h"
#include "cache/needs.h"
#include "devices/virtio/vhost_user_link.h"
#include "kvm/needs.h"
#include "machine/device_kinds.h"
#include "machine/ram/pagemap.h"
#include "paging/needs.h"

namespace kvmcore {
namespace {

void DeclareEveryMachine(confine::Needs& needs) {
  DeclareKvm(needs);
  arch::Declare(needs);
  DeclarePaging(needs);
  Pagemap::Declare(needs);
}

}  // namespace

void DeclareMachine(const MachineConfig& config, confine::Needs& needs) {
  using enum confine::FileAccess;
  DeclareEveryMachine(needs);
  needs.to_set_up.AllowFile(config.kernel, kRead);
  needs.to_set_up.AllowFile(config.initrd, kRead);
  if (config.memory_limit) needs.to_set_up.AllowFile(config.swap_directory, kAll);
  const bool may_be_restored = config.kernel.empty();
  if (may_be_restored) cache::DeclareClone(needs);
  for (const auto& kind : DeviceKinds()) kind->Declare(&config, needs);
  if (std::ranges::any_of(config.devices, SharesMemory)) VhostUserLink::Declare(needs);
}

void DeclareAnyMachine(confine::Needs& needs) {
  DeclareEveryMachine(needs);
  for (const auto& kind : DeviceKinds()) kind->Declare(nullptr, needs);
}

}  // namespace kvmcore
