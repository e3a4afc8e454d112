#include "snapshot_commands.h"

#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include "progress_line.h"

namespace vmm {
namespace {

using kvmcore::MachineConfig;
using kvmcore::Snapshot;
using nlohmann::ordered_json;

absl::Status Override(const MachineConfig& given, MachineConfig& config) {
  if (given.disks.size() > config.disks.size() || given.networks.size() > config.networks.size() ||
      (given.vsock && !config.vsock)) {
    return absl::InvalidArgumentError(
        "--disk, --net and --vsock can only replace what the snapshot has");
  }
  for (size_t i = 0; i < given.disks.size(); ++i) {
    config.disks[i].path = given.disks[i].path;
    config.disks[i].read_only |= given.disks[i].read_only;
  }
  for (size_t i = 0; i < given.networks.size(); ++i) {
    if (given.networks[i].mac)
      return absl::InvalidArgumentError("a restored guest keeps its MAC address");
    config.networks[i].backend = given.networks[i].backend;
  }
  if (given.vsock && config.vsock) config.vsock->socket = given.vsock->socket;
  return absl::OkStatus();
}

void PrintJson(const ordered_json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, ordered_json::error_handler_t::replace));
}

ordered_json Describe(const Snapshot& snapshot) {
  const kvmcore::SnapshotInfo info = snapshot.info();
  const MachineConfig config = snapshot.config();
  ordered_json all = {{"id", info.id},
                      {"version", info.version},
                      {"architecture", info.architecture},
                      {"vcpus", config.vcpus},
                      {"memory_bytes", config.memory},
                      {"hotplug_bytes", config.hotplug ? config.hotplug->size : 0},
                      {"format", info.format == kvmcore::MemoryFormat::kRaw ? "raw" : "packed"},
                      {"data_bytes", info.data_bytes},
                      {"stored_bytes", info.stored_bytes}};
  for (const char* list : {"parents", "disks", "networks", "sockets"})
    all[list] = ordered_json::array();
  for (const std::filesystem::path& parent : info.parents)
    all["parents"].push_back(parent.native());
  for (const kvmcore::DiskConfig& disk : config.disks)
    all["disks"].push_back(disk.path.native() + (disk.read_only ? ",ro" : ""));
  for (const kvmcore::NetworkConfig& network : config.networks) {
    const auto* tap = std::get_if<kvmcore::TapNetwork>(&network.backend);
    all["networks"].push_back(tap ? "tap=" + tap->name : "user");
    if (tap) continue;
    if (!std::get<kvmcore::UserNetwork>(network.backend).host_loopback)
      all["networks"].back() = "user,no-host-loopback";
    for (const kvmcore::PortForward& forward :
         std::get<kvmcore::UserNetwork>(network.backend).forwards) {
      all["sockets"].push_back(fmt::format("{}:{}:{}", forward.udp ? "udp" : "tcp",
                                           forward.host_address, forward.host_port));
    }
  }
  if (config.vsock) all["sockets"].push_back(config.vsock->socket.native());
  return all;
}

void PrintRow(const std::string& key, const ordered_json& value) {
  if (key.ends_with("_bytes")) {
    fmt::print("{:<14}{}\n", key.substr(0, key.find('_')),
               kvmcore::FormatSize(value.get<uint64_t>()));
  } else {
    fmt::print(
        "{:<14}{}\n", key,
        value.is_string() ? absl::Utf8SafeCHexEscape(value.get<std::string>()) : value.dump());
  }
}

}  // namespace

int Restore(const SnapshotName& name, const kvmcore::ControlOptions& options, bool eager) {
  return Run(options, [&](kvmcore::Control& control) {
    const MachineConfig given = control.config();
    const absl::StatusOr<Snapshot> snapshot = Snapshot::Open(name.files());
    if (!snapshot.ok()) return snapshot.status();
    MachineConfig config = snapshot->config(given);
    if (absl::Status status = Override(given, config); !status.ok()) return status;
    for (const absl::Status& warning : snapshot->CheckDisks(config)) config.on_warning(warning);
    ProgressLine line("loading");
    auto machine =
        kvmcore::Machine::Restore(*snapshot, config, {.eager = eager, .progress = std::ref(line)});
    return machine.ok() ? control.Start(*std::move(machine)) : machine.status();
  });
}

int ShowSnapshot(const SnapshotName& name, bool json) {
  const absl::StatusOr<Snapshot> snapshot = Snapshot::Open(name.files());
  if (!snapshot.ok()) return Fail(snapshot.status());
  const ordered_json all = Describe(*snapshot);
  if (json) {
    PrintJson(all);
    return kSuccess;
  }
  for (const auto& item : all.items()) {
    for (const ordered_json& value : item.value())
      PrintRow(item.key(), value);  // Once, unless it is a list.
  }
  return kSuccess;
}

int VerifySnapshot(const SnapshotName& name, bool json) {
  const absl::Status status = [&] {
    ProgressLine line("verifying");
    const absl::StatusOr<Snapshot> snapshot = Snapshot::Open(name.files());
    return snapshot.ok() ? snapshot->Verify(std::ref(line)) : snapshot.status();
  }();
  if (json) PrintJson({{"intact", status.ok()}, {"problem", std::string(status.message())}});
  if (!json && status.ok()) fmt::print("the snapshot is intact\n");
  return status.ok() ? kSuccess : Fail(status);
}

int MergeSnapshot(const SnapshotName& name, const SnapshotName& to, kvmcore::MemoryFormat format) {
  const absl::Status status = [&] {
    ProgressLine line("merging");
    const absl::StatusOr<Snapshot> snapshot = Snapshot::Open(name.files());
    return snapshot.ok() ? snapshot->Merge(to.files(), format, std::ref(line)) : snapshot.status();
  }();
  return status.ok() ? kSuccess : Fail(status);
}

}  // namespace vmm
