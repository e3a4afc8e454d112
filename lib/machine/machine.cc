// The ways to get a machine.
#include "kvmcore/machine/machine.h"

#include "machine/clone_config.h"
#include "machine/config_rules.h"
#include "machine/disks/restored_disks.h"
#include "machine/kvm_machine.h"
#include "machine/snapshot_contents.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<Machine>> Machine::Create(const MachineConfig& config) {
  if (config.kernel.empty()) return InvalidArgument("no kernel was given");
  absl::StatusOr<Kvm> kvm = Kvm::Open();
  ASSIGN_OR_RETURN(const MachineConfig complete, Complete(config, kvm));
  ASSIGN_OR_RETURN(std::unique_ptr<KvmMachine> machine, KvmMachine::OpenDevices(complete));
  RETURN_IF_ERROR(machine->Boot(std::move(kvm)));
  return machine;
}

absl::StatusOr<std::unique_ptr<Machine>> Machine::Restore(const Snapshot& snapshot,
                                                          const MachineConfig& config,
                                                          const RestoreOptions& options) {
  const Snapshot::Contents& saved = *snapshot.contents_;
  if (saved.image && saved.image->is_of_a_fork() && !snapshot.CheckDisks(config).empty()) {
    return FailedPrecondition("a read-only disk's image is no longer the one that the parent has");
  }
  if (saved.state.architecture != arch::Name()) {
    return FailedPrecondition("the snapshot is for {}, but this host is {}",
                              Quote(saved.state.architecture), arch::Name());
  }
  absl::StatusOr<Kvm> kvm = Kvm::Open();
  RETURN_IF_ERROR(kvm.status());

  // The machine is built from the caller's configuration, and the saved one only checks it. So
  // its devices get nothing of the host's but what the caller has named.
  ASSIGN_OR_RETURN(const MachineConfig complete, CompleteForRestore(config, saved.config, kvm));
  RestoredDisks disks;
  ASSIGN_OR_RETURN(const DeviceSet::Opened opened,
                   disks.Open(saved.disks, complete, options.progress));
  ASSIGN_OR_RETURN(std::unique_ptr<KvmMachine> machine, KvmMachine::OpenDevices(complete, opened));

  const RamOrigin origin = {.image = saved.image, .options = options};
  RETURN_IF_ERROR(machine->Load(*std::move(kvm), saved.state, origin));
  RETURN_IF_ERROR(machine->ContinueDisksFrom(saved.file_path, saved.file.id, saved.disks));
  disks.Keep();
  return machine;
}

absl::StatusOr<std::unique_ptr<Machine>> Machine::Fork(const MachineConfig& host,
                                                       const ForkOptions& options) {
  ASSIGN_OR_RETURN(const Snapshot captured, Capture(options));
  ASSIGN_OR_RETURN(const MachineConfig child, ConfigOfAChild(config(), captured, host));
  return Restore(captured, child);
}

absl::StatusOr<StopReason> Machine::Run() {
  RETURN_IF_ERROR(Start());
  return Wait();
}

}  // namespace kvmcore
