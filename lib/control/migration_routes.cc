#include "control/migration_routes.h"

#include "control/describe.h"

namespace kvmcore::control {
namespace {

void ReadMilliseconds(Fields& body, const char* key, std::chrono::milliseconds& time) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(24);
  const std::optional<uint64_t> count = body.Number(key, 0, kLongest.count());
  if (count) time = std::chrono::milliseconds(*count);
}

}  // namespace

absl::StatusOr<Answer> Migrate(Instance& instance, Fields& body, Fd connection) {
  MigrateOptions options;
  ReadMilliseconds(body, "max_pause_ms", options.max_pause);
  ReadMilliseconds(body, "patience_ms", options.patience);
  options.post_copy = body.Flag("post_copy").value_or(false);
  RETURN_IF_ERROR(body.Finish());

  const SaveWatch::Scope scope(instance.save_watch(), std::string(kMigrationPath));
  options.cancel = scope.cancel();
  RETURN_IF_ERROR(instance.machine()->Migrate(std::move(connection), options));
  return Answer{.body = DescribeMigration(instance.machine()->migration())};
}

absl::StatusOr<std::string> GetMigration(const Instance& instance) {
  return DescribeMigration(instance.machine()->migration());
}

absl::Status CheckNotHandedOver(const Machine& machine) {
  const MigrationStatus status = machine.migration();
  if (status.is_incoming || !status.is_handed_over) return absl::OkStatus();
  return FailedPrecondition(
      "the guest has been handed over; finish the move, or end the target and take the guest back "
      "with vmm ctl take-back");
}

absl::Status CancelMigration(Instance& instance, Fields& body) {
  const bool takes_back = body.Flag("take_back").value_or(false);
  RETURN_IF_ERROR(body.Finish());
  if (takes_back) return instance.machine()->TakeBack();
  RETURN_IF_ERROR(CheckNotHandedOver(*instance.machine()));
  if (instance.save_watch().Cancel(std::string(kMigrationPath)).ok()) return absl::OkStatus();
  return FailedPrecondition("no migration is under way");
}

}  // namespace kvmcore::control
