// Sends a running machine to another host.
#include "devices/block/overlay_file.h"
#include "devices/pmem/kind.h"
#include "machine/kvm_machine.h"
#include "machine/moving/offer.h"
#include "migration/source.h"

namespace kvmcore {
namespace {

absl::Status CheckMigrateOptions(const MigrateOptions& options) {
  using std::chrono::milliseconds;
  const milliseconds least_pause(options.post_copy ? 0 : 1);
  if (options.max_pause < least_pause) {
    return InvalidArgument("a migration's pause is at least 1 ms, or with post-copy 0");
  }
  return migration::CheckPatience(options.patience);
}

}  // namespace

// What the steps of one migration have in common.
struct KvmMachine::Departure {
  migration::Source& source;
  const MigrateOptions& options;
  Copying copying;
  snapshot::Id id = {};
  std::optional<RamImage> ram = {};
  std::optional<Freeze> freeze = {};  // From the last round to the very end.
};

absl::Status KvmMachine::Migrate(Fd connection, const MigrateOptions& options) {
  RETURN_IF_ERROR(CheckCanBeCopied("moved"));
  RETURN_IF_ERROR(pmem::CheckCanBeShared(config_.pmem));
  RETURN_IF_ERROR(CheckMigrateOptions(options));

  const CopyingTurn turn(*this);
  // Cancelling after the hand-over would leave the guest without its memory.
  const auto go_on = [this, &options] {
    if (options.cancel.stop_requested() && !departure_board_.status().is_handed_over) {
      return absl::CancelledError("the migration was cancelled");
    }
    return life_.CheckNotStopped();
  };
  ASSIGN_OR_RETURN(auto channel,
                   migration::Channel::Open(
                       std::move(connection),
                       {.peer = "the target", .patience = options.patience, .go_on = go_on}));
  migration::Source source(std::move(channel), departure_board_);
  Departure departure = {.source = source,
                         .options = options,
                         .copying = {.go_on = go_on, .copy = snapshot::LiveCopy({})}};
  const absl::Status result = UnfinishedHandOver() ? Rejoin(departure) : Depart(departure);
  return EndDeparture(departure, result);
}

absl::Status KvmMachine::Depart(Departure& departure) {
  migration::Source& source = departure.source;
  departure_board_.Begin(/*is_incoming=*/false);
  ASSIGN_OR_RETURN(departure.id, snapshot::NewId());
  ASSIGN_OR_RETURN(const std::optional<snapshot::Id> targets_snapshot, source.Greet(departure.id));
  ASSIGN_OR_RETURN(const Offer offer, PlanDeparture(departure, targets_snapshot));
  RETURN_IF_ERROR(source.Propose(offer.Encode()));

  {
    const MigrateOptions& options = departure.options;
    migration::Throttle throttle([this] { life_.HoldVcpus(); }, [this] { life_.ReleaseVcpus(); });
    RETURN_IF_ERROR(source.CopyInRounds({options.max_pause, options.post_copy}, throttle));
  }

  const migration::Clock::time_point held_since = migration::Clock::now();
  RETURN_IF_ERROR(departure.freeze.emplace(freezer_).status());
  Farewell farewell;
  ASSIGN_OR_RETURN(farewell.state, CaptureState(departure.copying));
  farewell.is_paused = life_.is_paused();
  RETURN_IF_ERROR(source.SendTheRest(farewell.Encode()));
  RETURN_IF_ERROR(departure.copying.go_on());
  return source.HandOver(held_since);
}

// Each log is started before we look at what has been written so far, so no write falls between.
absl::StatusOr<Offer> KvmMachine::PlanDeparture(Departure& departure,
                                                const std::optional<snapshot::Id>& snapshot) {
  Copying& copying = departure.copying;
  Offer offer = {
      .state = {}, .generation = generation_, .may_post_copy = departure.options.post_copy};
  {
    const Freeze freeze(freezer_);
    RETURN_IF_ERROR(freeze.status());
    ASSIGN_OR_RETURN(offer.state, CaptureState(copying));
  }

  ASSIGN_OR_RETURN(const std::vector<DiskInUse> disks, DisksInUse());
  for (const DiskInUse& disk : disks) {
    ASSIGN_OR_RETURN(offer.disks.emplace_back(), PlanDisksDeparture(disk, snapshot, copying));
  }
  for (DiskCopy& disk : copying.disks) {
    departure.source.AddDisk(disk.record.number, disk.image, std::move(disk.extents));
  }

  ASSIGN_OR_RETURN(RamImage image, ImageOfRam(copying, /*with_a_log=*/true));
  RamImage& ram = departure.ram.emplace(std::move(image));
  std::optional<std::vector<Extent>> changes;
  if (snapshot) {
    ASSIGN_OR_RETURN(changes, MemoryChangedSince(*snapshot, ram));
  }
  offer.builds_on_snapshot = changes.has_value();
  departure.source.AddMemory(ram, changes ? *std::move(changes) : ram.Occupied());
  return offer;
}

absl::StatusOr<std::optional<std::vector<Extent>>> KvmMachine::MemoryChangedSince(
    const snapshot::Id& snapshot, const RamImage& ram) {
  ASSIGN_OR_RETURN(const std::optional<Likeness> logged, snapshots_.LikenessToTheLatest());
  if (logged && BuildsOn(*logged->image, snapshot)) return logged->ChangesSince(snapshot);
  if (!origin_.MemoryBuildsOn(snapshot)) return std::nullopt;
  ASSIGN_OR_RETURN(const Likeness compared, origin_.LikenessOf(ram));
  return compared.ChangesSince(snapshot);
}

std::optional<std::vector<Extent>> KvmMachine::DiskChangedSince(const snapshot::Id& snapshot,
                                                                uint32_t number) const {
  const snapshot::Id file = snapshot::DiskId(number, snapshot);
  for (const std::optional<Likeness>& likeness :
       {disk_series_.LikenessToTheLatest(number), origin_.LikenessOfDisk(number)}) {
    if (likeness && BuildsOn(*likeness->image, file)) return likeness->ChangesSince(file);
  }
  return std::nullopt;
}

absl::StatusOr<OfferedDisk> KvmMachine::PlanDisksDeparture(
    const DiskInUse& disk, const std::optional<snapshot::Id>& snapshot, Copying& copying) const {
  const DiskConfig& config = config_.disks[disk.number];
  const DiskBackend& backend = *disk.backend;
  const bool is_just_its_image = backend.base() == &backend;
  const bool is_written_in_place = is_just_its_image && !config.read_only;
  ASSIGN_OR_RETURN(DiskCopy copy, DiskCopy::Of(disk, copying.go_on));

  std::optional<std::vector<Extent>> changes;
  if (snapshot && !is_just_its_image) changes = DiskChangedSince(*snapshot, disk.number);
  if (is_written_in_place) {
    copy.PlanAllOfIt();
  } else {  // For a read-only image that is nothing, but its log tells of a replacement.
    RETURN_IF_ERROR(copy.PlanWhatIsOverTheBase(backend));
  }
  if (changes) copy.extents = *changes;

  OfferedDisk offered = {
      .record = copy.record,
      .travels = !is_just_its_image || is_written_in_place,
      .builds_on_snapshot = changes.has_value(),
      .is_lasting = is_written_in_place || OverlayFile::IsKept(config.overlay_path)};
  copying.disks.push_back(std::move(copy));
  return offered;
}

std::optional<snapshot::Id> KvmMachine::UnfinishedHandOver() const {
  const MutexLock lock(resume_mutex_);
  return unfinished_hand_over_;
}

absl::Status KvmMachine::TakeBack() {
  {
    const MutexLock lock(resume_mutex_);
    if (!std::exchange(unfinished_hand_over_, {})) {
      return FailedPrecondition("no hand-over has been left unfinished");
    }
    departure_board_.Change([](MigrationStatus& status) {
      status.stage = MigrationStage::kFailed;
      status.is_handed_over = false;
    });
  }
  Resume();
  return absl::OkStatus();
}

MigrationStatus KvmMachine::migration() const {
  const MigrationStatus departure = departure_board_.status();
  return incoming_ && departure.stage == MigrationStage::kNone ? incoming_->status() : departure;
}

absl::Status KvmMachine::Rejoin(Departure& departure) {
  RETURN_IF_ERROR(departure.freeze.emplace(freezer_).status());
  // While we are at it, it cannot be taken back.
  std::optional<snapshot::Id> id;
  {
    const MutexLock lock(resume_mutex_);
    id = std::exchange(unfinished_hand_over_, {});
  }
  if (!id) {  // It has just been taken back.
    departure.freeze.reset();
    return Depart(departure);
  }
  departure.id = *id;
  ASSIGN_OR_RETURN(const RamImage ram, ImageOfRam(departure.copying, /*with_a_log=*/false));
  return departure.source.Rejoin(*id, ram);
}

// The freeze ends only once the guest can no longer go on here by itself.
absl::Status KvmMachine::EndDeparture(Departure& departure, const absl::Status& result) {
  const bool is_handed_over = departure_board_.status().is_handed_over;
  if (!is_handed_over) {
    departure.freeze.reset();
    return departure.source.End(result);
  }

  const absl::Status cause = departure.source.End(result);
  if (cause.ok()) {
    Stop();
    return absl::OkStatus();
  }
  {
    const MutexLock lock(resume_mutex_);
    life_.PauseWithoutWaiting();
    unfinished_hand_over_ = departure.id;
  }
  NoteIfRunning();
  return WithCure(cause,
                  "the guest had been handed over, and stays paused here. Migrate again to finish. "
                  "Failing that, stop it here if it runs on the target, and otherwise end the "
                  "target and take it back");
}

}  // namespace kvmcore
