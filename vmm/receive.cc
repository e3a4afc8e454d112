#include "receive.h"

#include "base/status.h"
#include "machine/clone_config.h"
#include "progress_line.h"

namespace vmm {
namespace {

using kvmcore::Machine;

// Whatever connects and is not a source, such as a health check, is passed over.
absl::StatusOr<std::unique_ptr<Machine>> AwaitGuest(const Doorman& doorman,
                                                    const kvmcore::MachineConfig& host,
                                                    kvmcore::ReceiveOptions options) {
  ProgressLine line("receiving");
  options.on_progress = [&](const kvmcore::MigrationStatus& status) {
    line.Show(fmt::format("{} MiB", status.moved_bytes >> 20));
  };
  while (!options.cancel.stop_requested()) {
    absl::StatusOr<kvmcore::Fd> connection = doorman.Next();
    if (absl::IsDeadlineExceeded(connection.status())) continue;
    RETURN_IF_ERROR(connection.status());
    auto machine = Machine::Receive(*std::move(connection), host, options);
    if (!absl::IsUnauthenticated(machine.status())) return machine;
    host.on_warning(machine.status());
  }
  return absl::CancelledError();
}

}  // namespace

absl::Status PrepareToReceive(Reception& reception, kvmcore::ControlOptions& options) {
  const std::optional<TlsFiles> tls = reception.link.CheckedTls();
  // First, or a store's courier would have the doorman's line, and keep him from leaving.
  if (!reception.snapshot.path.empty()) {
    ASSIGN_OR_RETURN(reception.open_snapshot,
                     reception.snapshot.PrepareForGuest(/*eager=*/false, options));
  }
  ASSIGN_OR_RETURN(Doorman doorman, Doorman::Start(reception.link.address, tls));
  reception.doorman = std::make_shared<Doorman>(std::move(doorman));
  return absl::OkStatus();
}

absl::Status StartArrivingGuest(Reception& reception, kvmcore::Control& control) {
  const std::shared_ptr<const Doorman> doorman = std::move(reception.doorman);
  kvmcore::ReceiveOptions options = {.patience = reception.link.patience,
                                     .reconnect = [doorman] { return doorman->Next(); },
                                     .reconnect_time = reception.link.reconnect_time,
                                     .cancel = reception.stop.get_token()};
  kvmcore::MachineConfig host = control.config();
  if (reception.open_snapshot) {
    ASSIGN_OR_RETURN(options.snapshot, reception.open_snapshot(host));
    ASSIGN_OR_RETURN(host, kvmcore::ConfigOfAClone(*options.snapshot, host));
  }

  std::fputs(fmt::format("vmm: listening on {}\n", doorman->address()).c_str(), stderr);
  absl::StatusOr<std::unique_ptr<Machine>> machine = AwaitGuest(*doorman, host, std::move(options));
  if (machine.ok()) return control.Start(*std::move(machine));
  return reception.stop.stop_requested() ? absl::OkStatus() : machine.status();
}

}  // namespace vmm
