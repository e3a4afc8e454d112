#include "control/snapshot_routes.h"

namespace kvmcore::control {
namespace {

absl::Status Save(Instance& instance, const SnapshotFiles& files, SaveOptions options) {
  options.progress = std::bind_front(&Instance::NoteProgress, &instance);
  absl::Status status = instance.machine()->Save(files, options);
  instance.NoteProgress(0, 0);
  return status;
}

void ReadMemoryBackend(Fields& fields, SnapshotFiles& files, RestoreOptions& options) {
  files.memory = fields.Path("mem_file_path").value_or("");
  std::optional<Fields> backend = fields.Object("mem_backend");
  if (files.memory.empty() != backend.has_value())
    fields.Fail("mem_backend", "give either this or mem_file_path");
  if (!backend) return;
  backend->Require({"backend_type", "backend_path"});
  (backend->Choice("backend_type", {"File", "Uffd"}) == 1 ? options.fault_handler : files.memory) =
      backend->Path("backend_path").value_or("");
  fields.Check(backend->Finish());
}

absl::Status OverrideNetwork(Fields& fields, MachineConfig& config) {
  fields.Require({"iface_id", "host_dev_name"});
  const std::string tap = fields.Path("host_dev_name").value_or("");
  const auto card =
      std::ranges::find(config.networks, fields.Text("iface_id").value_or(""), &NetworkConfig::id);
  if (card == config.networks.end()) {
    fields.Fail("iface_id", "the snapshot has no such interface");
  } else {
    card->backend = TapNetwork{tap};
  }
  return fields.Finish();
}

absl::Status OverrideVsock(Fields& fields, MachineConfig& config) {
  fields.Require({"uds_path"});
  const std::string path = fields.Path("uds_path").value_or("");
  if (config.vsock) {
    config.vsock->socket = path;
  } else {
    fields.Fail("uds_path", "the snapshot has no vsock device");
  }
  return fields.Finish();
}

}  // namespace

absl::Status CreateSnapshot(Instance& instance, Fields& fields) {
  fields.Require({"snapshot_path", "mem_file_path"});
  const SnapshotFiles files = {fields.Path("snapshot_path").value_or(""),
                               fields.Path("mem_file_path").value_or("")};
  const SaveOptions options = {.diff = fields.Choice("snapshot_type", {"Full", "Diff"}) == 1,
                               .track_dirty_pages = instance.settings().track_dirty_pages,
                               .orphan_diffs = true,
                               .plain = true,
                               .keep_relative_paths = true};
  RETURN_IF_ERROR(fields.Finish());
  return Save(instance, files, options);
}

absl::Status LoadSnapshot(Instance& instance, Fields& fields) {
  Settings settings = instance.settings();
  fields.Require({"snapshot_path"});
  fields.Refuse("clock_realtime");
  const bool small_pages = fields.Choice("huge_pages", {"Snapshot", "None"}) == 1;
  SnapshotFiles files = {fields.Path("snapshot_path").value_or(""), {}};
  RestoreOptions options;
  ReadMemoryBackend(fields, files, options);
  options.track_dirty_pages = fields.Flag("enable_diff_snapshots").value_or(false);
  options.track_dirty_pages |= fields.Flag("track_dirty_pages").value_or(false);
  const bool resume = fields.Flag("resume_vm").value_or(false);
  std::vector<Fields> networks = fields.Objects("network_overrides");
  std::optional<Fields> vsock = fields.Object("vsock_override");
  RETURN_IF_ERROR(fields.Finish());
  const MachineConfig& base = settings.machine;
  if (!base.kernel.empty() || !base.disks.empty() || !base.networks.empty() || base.vsock ||
      base.entropy || base.balloon || base.hotplug) {
    return FailedPrecondition(
        "a snapshot cannot be loaded after a kernel or a device has been configured");
  }

  ASSIGN_OR_RETURN(const Snapshot snapshot, Snapshot::Open(files));
  MachineConfig config = snapshot.config(base);
  if (small_pages) config.page_size = PageSize::kBase;
  for (const absl::Status& warning : snapshot.CheckDisks(config)) {
    instance.log().Write(Level::kWarning, std::string(warning.message()));
  }
  for (Fields& network : networks) RETURN_IF_ERROR(OverrideNetwork(network, config));
  if (vsock) RETURN_IF_ERROR(OverrideVsock(*vsock, config));
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> machine, Machine::Restore(snapshot, config, options));
  if (!resume) machine->Pause();
  settings.track_dirty_pages = options.track_dirty_pages;
  settings.keep_relative_paths = true;
  instance.Keep(std::move(settings));
  return instance.Start(std::move(machine));
}

absl::Status SaveToDirectory(Instance& instance, Fields& fields) {
  fields.Require({"directory"});
  const SnapshotFiles files = SnapshotFiles::In(fields.Path("directory").value_or(""));
  const SaveOptions options = {
      .format = static_cast<MemoryFormat>(fields.Choice("format", {"packed", "raw"}).value_or(0)),
      .diff = fields.Flag("diff").value_or(false),
      .keep_relative_paths = instance.settings().keep_relative_paths};
  RETURN_IF_ERROR(fields.Finish());
  return Save(instance, files, options);
}

}  // namespace kvmcore::control
