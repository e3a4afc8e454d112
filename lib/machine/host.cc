#include "kvmcore/machine/host.h"

#include <algorithm>

#include "arch/arch.h"
#include "confine/landlock.h"
#include "kvmcore/machine/config.h"
#include "paging/userfaultfd.h"

namespace kvmcore {

HostReport ProbeHost() {
  HostReport report;
  report.userfaultfd = Userfaultfd::Open().status();
  report.landlock = confine::FileRules::Create().status();
  const absl::StatusOr<Kvm> kvm = Kvm::Open();
  GuestMemory memory;
  report.kvm = kvm.ok() ? Vm::Create(*kvm, memory).status() : kvm.status();
  if (!report.kvm.ok()) return report;
  report.hardware_backed = arch::KvmIsHardwareBacked();
  report.max_vcpus = std::min(kvm->max_vcpus(), kMaxVcpus);
  report.max_slots = kvm->max_slots();
  report.cpu_baseline = arch::CpuBaseline(*kvm).value_or("");
  return report;
}

}  // namespace kvmcore
