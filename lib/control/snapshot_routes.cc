#include "control/snapshot_routes.h"

#include "machine/device_kinds.h"

namespace kvmcore::control {
namespace {

absl::Status SaveWithProgress(Instance& instance, const SnapshotFiles& files, SaveOptions options,
                              const std::string& directory = {}) {
  const SaveWatch::Scope scope(instance.save_watch(), directory);
  options.progress = scope.progress();
  options.cancel = scope.cancel();
  return instance.machine()->Save(files, options);
}

// The body of PUT /snapshot/load.
struct LoadRequest {
  SnapshotFiles files;
  RestoreOptions options;
  bool resume = false;
  bool small_pages = false;
  // These two are read once the snapshot has said which devices it has.
  std::vector<Fields> network_overrides;
  std::optional<Fields> vsock_override;
};

// The memory is named either by the older key, or by a backend.
void ReadMemorySource(Fields& body, LoadRequest& request) {
  const std::optional<std::string> file = body.Path("mem_file_path");
  std::optional<Fields> backend = body.Object("mem_backend");
  if (file.has_value() == backend.has_value()) {
    body.Fail("mem_backend", "give either this or mem_file_path");
  }
  request.files.memory = file.value_or("");
  if (!backend) return;

  backend->Require({"backend_type", "backend_path"});
  const std::string path = backend->Path("backend_path").value_or("");
  if (backend->Word("backend_type", {"File", "Uffd"}) == "Uffd") {
    request.options.fault_handler = path;
  } else {
    request.files.memory = path;
  }
  body.Check(backend->Finish());
}

absl::StatusOr<LoadRequest> ReadLoadRequest(Fields& body) {
  body.Require({"snapshot_path"});
  LoadRequest request;
  request.options.advance_clock = body.Flag("clock_realtime").value_or(false);
  request.files.state = body.Path("snapshot_path").value_or("");
  ReadMemorySource(body, request);
  const bool under_its_old_name = body.Flag("enable_diff_snapshots").value_or(false);
  const bool under_its_new_name = body.Flag("track_dirty_pages").value_or(false);
  request.options.track_dirty_pages = under_its_old_name || under_its_new_name;
  request.resume = body.Flag("resume_vm").value_or(false);
  request.small_pages = body.Word("huge_pages", {"Snapshot", "None"}) == "None";
  request.network_overrides = body.Objects("network_overrides");
  request.vsock_override = body.Object("vsock_override");
  RETURN_IF_ERROR(body.Finish());
  return request;
}

absl::Status CheckNothingIsConfigured(const MachineConfig& config) {
  const auto has_some = [&](const auto& kind) { return !kind->Split(config).empty(); };
  if (config.kernel.empty() && std::ranges::none_of(DeviceKinds(), has_some)) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "a snapshot cannot be loaded after a kernel or a device has been configured");
}

absl::Status OverrideNetwork(Fields& entry, MachineConfig& config) {
  entry.Require({"iface_id", "host_dev_name"});
  const std::string tap = entry.Path("host_dev_name").value_or("");
  const std::string id = entry.Text("iface_id").value_or("");
  const auto card = std::ranges::find(config.networks, id, &NetworkConfig::id);
  if (card == config.networks.end()) {
    entry.Fail("iface_id", "the snapshot has no such interface");
  } else {
    card->backend = TapNetwork{tap};
  }
  return entry.Finish();
}

absl::Status OverrideVsock(Fields& entry, MachineConfig& config) {
  entry.Require({"uds_path"});
  const std::string path = entry.Path("uds_path").value_or("");
  if (config.vsock) {
    config.vsock->socket = path;
  } else {
    entry.Fail("uds_path", "the snapshot has no vsock device");
  }
  return entry.Finish();
}

absl::Status ApplyOverrides(LoadRequest& request, MachineConfig& config) {
  if (request.small_pages) config.page_size = PageSize::kBase;
  for (Fields& entry : request.network_overrides) RETURN_IF_ERROR(OverrideNetwork(entry, config));
  if (request.vsock_override) RETURN_IF_ERROR(OverrideVsock(*request.vsock_override, config));
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadSnapshot(Instance& instance, Fields& fields) {
  const auto start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(LoadRequest request, ReadLoadRequest(fields));
  request.options.record_time = instance.record_time();
  Settings settings = instance.settings();
  RETURN_IF_ERROR(CheckNothingIsConfigured(settings.machine));

  ASSIGN_OR_RETURN(const Snapshot snapshot, Snapshot::Open(request.files));
  MachineConfig config = snapshot.config(settings.machine);
  if (config.vsock && config.vsock->has_agent) {
    return FailedPrecondition(
        "the snapshot is a sandbox's, whose clones need reseeding; use vmm restore");
  }
  RETURN_IF_ERROR(ApplyOverrides(request, config));
  RETURN_IF_ERROR(settings.AddOwnOptionsToDisks(config));
  for (const absl::Status& warning : snapshot.CheckDisks(config)) {
    instance.log().Write(Level::kWarning, std::string(warning.message()));
  }

  ASSIGN_OR_RETURN(auto machine, Machine::Restore(snapshot, config, request.options));
  if (!request.resume) machine->Pause();

  settings.track_dirty_pages = request.options.track_dirty_pages;
  settings.keep_relative_paths = true;
  instance.Keep(std::move(settings));
  RETURN_IF_ERROR(instance.Start(std::move(machine)));
  instance.metrics().NoteLatency("load_snapshot", start);
  return absl::OkStatus();
}

absl::Status CreateSnapshot(Instance& instance, Fields& fields) {
  fields.Require({"snapshot_path", "mem_file_path"});
  const SnapshotFiles files = {.state = fields.Path("snapshot_path").value_or(""),
                               .memory = fields.Path("mem_file_path").value_or("")};
  const bool is_diff = fields.Word("snapshot_type", {"Full", "Diff"}) == "Diff";
  RETURN_IF_ERROR(fields.Finish());

  const SaveOptions as_firecracker = {.diff = is_diff,
                                      .track_dirty_pages = instance.settings().track_dirty_pages,
                                      .orphan_diffs = true,
                                      .plain = true,
                                      .keep_relative_paths = true};
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(SaveWithProgress(instance, files, as_firecracker));
  instance.metrics().NoteLatency(is_diff ? "diff_create_snapshot" : "full_create_snapshot", start);
  return absl::OkStatus();
}

absl::Status SaveToDirectory(Instance& instance, Fields& fields) {
  fields.Require({"directory"});
  const std::string directory = fields.Path("directory").value_or("");
  const bool is_raw = fields.Word("format", {"packed", "raw"}) == "raw";
  const bool is_diff = fields.Flag("diff").value_or(false);
  const bool with_disks = fields.Flag("with_disks").value_or(false);
  const bool is_live = fields.Flag("live").value_or(false);
  RETURN_IF_ERROR(fields.Finish());

  const SaveOptions options = {.format = is_raw ? MemoryFormat::kRaw : MemoryFormat::kPacked,
                               .diff = is_diff,
                               .keep_relative_paths = instance.settings().keep_relative_paths,
                               .with_disks = with_disks,
                               .live = is_live};
  return SaveWithProgress(instance, SnapshotFiles::In(directory), options, directory);
}

absl::Status CancelSave(Instance& instance, Fields& fields) {
  const std::optional<std::string> directory = fields.Path("directory");
  RETURN_IF_ERROR(fields.Finish());
  return instance.save_watch().Cancel(directory);
}

}  // namespace kvmcore::control
