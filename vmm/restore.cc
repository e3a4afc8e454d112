// `vmm restore` and `vmm fork`.
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "machine/clone_config.h"
#include "progress_line.h"
#include "snapshot_commands.h"

namespace vmm {
namespace {

absl::Status StartFrom(const kvmcore::Snapshot& snapshot, bool eager, kvmcore::Control& control) {
  ASSIGN_OR_RETURN(const kvmcore::MachineConfig config,
                   kvmcore::ConfigOfAClone(snapshot, control.config()));
  for (const absl::Status& warning : snapshot.CheckDisks(config)) config.on_warning(warning);

  ProgressLine line("loading");
  const kvmcore::RestoreOptions options = {.eager = eager, .progress = std::ref(line)};
  auto machine = kvmcore::Machine::Restore(snapshot, config, options);
  if (!machine.ok()) return machine.status();
  return control.Start(*std::move(machine));
}

}  // namespace

absl::Status StartSavedGuest(const SnapshotName::Opener& open, bool eager,
                             kvmcore::Control& control) {
  const absl::StatusOr<kvmcore::Snapshot> snapshot = open(control.config());
  if (absl::IsCancelled(snapshot.status())) return absl::OkStatus();  // We have been told to stop.
  return snapshot.ok() ? StartFrom(*snapshot, eager, control) : snapshot.status();
}

absl::Status StartChild(const std::filesystem::path& parent, kvmcore::Control& control) {
  // First, since a capture is much work for the parent.
  const absl::StatusOr<std::string> parents = kvmcore::CallControl(parent, {"GET", "/vm/config"});
  if (!parents.ok()) return parents.status();
  const auto settings = nlohmann::json::parse(*parents, nullptr, /*allow_exceptions=*/false);
  if (settings.contains("vsock") && !settings["vsock"].is_null() && !control.config().vsock) {
    return absl::InvalidArgumentError("the child needs a vsock socket of its own; give --vsock");
  }

  const absl::StatusOr<kvmcore::Snapshot> captured = kvmcore::CaptureThroughControl(parent);
  return captured.ok() ? StartFrom(*captured, /*eager=*/false, control) : captured.status();
}

}  // namespace vmm
