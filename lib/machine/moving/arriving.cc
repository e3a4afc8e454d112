// Makes a machine for a guest that comes from another host, and takes the guest in.
#include "devices/pmem/kind.h"
#include "machine/config_rules.h"
#include "machine/kvm_machine.h"
#include "machine/moving/arriving_disks.h"
#include "machine/snapshot_contents.h"
#include "memory/internals.h"

namespace kvmcore {
namespace {

migration::Target::Options OptionsOfTarget(const ReceiveOptions& options) {
  return {.patience = options.patience,
          .reconnect = options.reconnect,
          .reconnect_time = options.reconnect_time,
          .on_progress = options.on_progress,
          .cancel = options.cancel};
}

absl::Status ClearRam(RamBacking& ram, Extent extent) {
  const HostMemory pages = ram.host().Slice(extent.offset, extent.size);
  const virtio::ManagedMemory managed = ram.managed();
  if (managed.discard && IsAligned(extent.offset | extent.size, HostPageSize())) {
    return managed.discard(pages.range());
  }
  std::memset(pages.data(), 0, pages.size());
  return absl::OkStatus();
}

}  // namespace

// What the steps of one arrival have in common. The target uses the machine, and so goes first.
struct KvmMachine::Arrival {
  const ReceiveOptions& options;
  Offer offer = {};
  RamOrigin origin = {};
  std::shared_ptr<migration::MissingPages> missing = {};
  ArrivingDisks disks = {};
  std::unique_ptr<KvmMachine> machine = {};
  std::unique_ptr<migration::Target> target =
      std::make_unique<migration::Target>(OptionsOfTarget(options));
};

absl::StatusOr<std::unique_ptr<Machine>> Machine::Receive(Fd connection, const MachineConfig& host,
                                                          const ReceiveOptions& options) {
  RETURN_IF_ERROR(migration::CheckPatience(options.patience));
  return KvmMachine::Receive(std::move(connection), host, options);
}

absl::StatusOr<std::unique_ptr<Machine>> KvmMachine::Receive(Fd connection,
                                                             const MachineConfig& host,
                                                             const ReceiveOptions& options) {
  Arrival arrival = {.options = options};
  absl::Status status = MeetSource(std::move(connection), arrival);
  if (status.ok()) status = MakeMachineFor(host, arrival);
  if (status.ok()) status = arrival.machine->TakeIn(arrival);
  if (!status.ok()) {
    arrival.target->Abandon(status);
    return status;
  }
  arrival.disks.Keep();
  return std::move(arrival.machine);
}

absl::Status KvmMachine::MeetSource(Fd connection, Arrival& arrival) {
  std::optional<snapshot::Id> id;
  std::shared_ptr<snapshot::MemoryImage> image;
  if (arrival.options.snapshot) {
    const auto& contents = SnapshotInternals::ContentsOf(*arrival.options.snapshot);
    id = contents.file.id;
    image = contents.image;
  }
  ASSIGN_OR_RETURN(const std::string offer, arrival.target->Meet(std::move(connection), id));
  ASSIGN_OR_RETURN(arrival.offer, Offer::Decode(offer));

  if (arrival.offer.may_post_copy) arrival.missing = std::make_shared<migration::MissingPages>();
  if (!arrival.offer.builds_on_snapshot) return absl::OkStatus();
  if (!image) return FailedPrecondition("the source builds on memory that the target lacks");
  // What this guest needs is no guide to what a restore will.
  arrival.origin = {.image = std::move(image), .options = {.record_time = {}}};
  return absl::OkStatus();
}

absl::Status KvmMachine::MakeMachineFor(const MachineConfig& host, Arrival& arrival) {
  absl::StatusOr<Kvm> kvm = Kvm::Open();
  RETURN_IF_ERROR(kvm.status());
  ASSIGN_OR_RETURN(const MachineConfig offered, arrival.offer.ConfigOn(host));
  ASSIGN_OR_RETURN(const MachineConfig config, CompleteForRestore(offered, offered, kvm));
  RETURN_IF_ERROR(CheckHost(*kvm, config));
  RETURN_IF_ERROR(pmem::CheckCanBeShared(config.pmem));  // No stream may write to our files.

  std::span<const SavedDisk> in_snapshot;
  if (const std::optional<Snapshot>& snapshot = arrival.options.snapshot) {
    in_snapshot = SnapshotInternals::ContentsOf(*snapshot).disks;
  }
  ASSIGN_OR_RETURN(const DeviceSet::Opened opened,
                   arrival.disks.Open(arrival.offer.disks, in_snapshot, config));
  ASSIGN_OR_RETURN(arrival.machine, OpenDevices(config, opened));
  return arrival.machine->BuildFor(*std::move(kvm), arrival);
}

absl::Status KvmMachine::BuildFor(Kvm kvm, Arrival& arrival) {
  if (arrival.options.snapshot && !arrival.origin.image) {
    Warn(FailedPrecondition("the guest does not build on the snapshot, so all of it travels"));
  }
  ASSIGN_OR_RETURN(ram_, ChooseBackingToArrive(RequestForRam(), arrival.origin, arrival.missing));
  RETURN_IF_ERROR(AddSlots(arrival.offer.generation));  // It is no clone, and so keeps its id.
  NoteOrigin(arrival.origin);
  snapshots_.ContinueFromUnsaved();
  RETURN_IF_ERROR(BuildBoard(std::move(kvm)));
  RETURN_IF_ERROR(PlugDevices());
  RETURN_IF_ERROR(ContinueDisksFrom({}, {}, arrival.disks.built_on()));

  const SavedState& early = arrival.offer.state;
  RETURN_IF_ERROR(board_.chipset->CheckCpu(*kvm_, board_.vcpus, early.board));
  return devices_->CheckCouldRestore(early.devices);
}

migration::Destination KvmMachine::DestinationOf(Arrival& arrival) {
  migration::Destination destination = {
      .memory = {ram_->host().data(), ram_->host().size()},
      .clear = std::bind_front(ClearRam, std::ref(*ram_)),
      .disks = arrival.disks.sinks(),
      .flush_disks = std::bind_front(&ArrivingDisks::Flush, &arrival.disks)};
  if (arrival.origin.image) destination.data_windows = arrival.origin.image->DataWindows();
  if (!arrival.missing) return destination;

  destination.missing = arrival.missing;
  destination.unload = std::bind_front(&PagerAccess::Unload, ram_->pager());
  destination.load = std::bind_front(&PagerAccess::Load, ram_->pager());
  destination.limit_read_ahead = std::bind_front(&PagerAccess::LimitReadAhead, ram_->pager());
  return destination;
}

absl::Status KvmMachine::TakeIn(Arrival& arrival) {
  const migration::Target::Callbacks callbacks = {
      .on_warning = [this](const absl::Status& warning) { Warn(warning); },
      .on_failure = [this](const absl::Status& error) { life_.Finish(error); }};
  ASSIGN_OR_RETURN(const std::string last_words,
                   arrival.target->Receive(DestinationOf(arrival), callbacks));
  ASSIGN_OR_RETURN(const Farewell farewell, Farewell::Decode(last_words));
  if (farewell.state.shape.vcpus != shape_.vcpus) return DataLoss("the guest's vCPUs have changed");
  RETURN_IF_ERROR(RestoreState(farewell.state));
  if (farewell.is_paused) life_.Pause();

  // Had its pager failed, zeros would have taken the place of some of what was written.
  RETURN_IF_ERROR(MemoryInternals::latch(memory_).Check());
  RETURN_IF_ERROR(life_.CheckNotStopped());
  RETURN_IF_ERROR(arrival.target->AwaitHandOver());
  devices_->NoteArrival();
  incoming_ = std::move(arrival.target);
  return absl::OkStatus();
}

}  // namespace kvmcore
