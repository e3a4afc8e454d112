// `vmm snapshot`.
#include "snapshot_commands.h"

#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include "json_output.h"
#include "progress_line.h"
#include "store/store_commands.h"

namespace vmm {
namespace {

using kvmcore::MachineConfig;
using kvmcore::Snapshot;
using nlohmann::ordered_json;

// As --net takes it, but for its forwarded ports.
std::string BackendOf(const kvmcore::NetworkConfig& card) {
  if (const auto* tap = std::get_if<kvmcore::TapNetwork>(&card.backend)) return "tap=" + tap->name;
  const auto& user = std::get<kvmcore::UserNetwork>(card.backend);
  std::string flag = user.host_loopback ? "user" : "user,no-host-loopback";
  if (user.host_loopback && user.host_loopback_asked) flag += ",host-loopback";
  for (const kvmcore::AllowedPeers& peers : user.allowed) {
    flag += fmt::format(",allow={}/{}", peers.address, peers.prefix_length);
    if (peers.port != 0) flag += fmt::format(":{}", peers.port);
  }
  return flag;
}

// All that a restore listens on.
std::vector<std::string> SocketsOf(const MachineConfig& config) {
  std::vector<std::string> sockets;
  for (const kvmcore::NetworkConfig& card : config.networks) {
    const auto* user = std::get_if<kvmcore::UserNetwork>(&card.backend);
    if (user == nullptr) continue;
    for (const kvmcore::PortForward& forward : user->forwards) {
      sockets.push_back(fmt::format("{}:{}:{}", forward.udp ? "udp" : "tcp", forward.host_address,
                                    forward.host_port));
    }
  }
  if (config.vsock && !config.vsock->socket.empty())
    sockets.push_back(config.vsock->socket.native());
  return sockets;
}

// As --disk takes it.
std::string FlagFor(const kvmcore::DiskConfig& disk) {
  std::string flag = disk.path.empty() ? "(in the snapshot)" : disk.path.native();
  if (disk.read_only) flag += ",ro";
  if (disk.overlay) flag += ",overlay";
  if (disk.backing_files) flag += ",backing-files";
  return flag;
}

absl::StatusOr<kvmcore::DiskConfig> ChooseDisk(const Snapshot& snapshot, const DiskExport& what) {
  const std::vector<kvmcore::SnapshotDisk> held = snapshot.info().disks;
  if (held.empty()) {
    return absl::InvalidArgumentError(
        "the snapshot holds no disk; give a disk an overlay, or save with --with-disks");
  }
  const std::string id = what.id.empty() && held.size() == 1 ? held[0].id : what.id;
  if (std::ranges::count(held, id, &kvmcore::SnapshotDisk::id) == 0) {
    std::string message = "choose with --disk ID one of the disks that the snapshot holds:";
    for (const auto& disk : held) message += " " + absl::Utf8SafeCHexEscape(disk.id);
    return absl::InvalidArgumentError(message);
  }
  const std::vector<kvmcore::DiskConfig> disks = snapshot.config().disks;
  kvmcore::DiskConfig disk = *std::ranges::find(disks, id, &kvmcore::DiskConfig::id);
  if (!what.base.empty()) disk.path = what.base;
  return disk;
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
  for (const char* list : {"parents", "disks", "held_disks", "networks"})
    all[list] = ordered_json::array();
  for (const auto& parent : info.parents) all["parents"].push_back(parent.native());
  for (const kvmcore::DiskConfig& disk : config.disks) all["disks"].push_back(FlagFor(disk));
  for (const kvmcore::SnapshotDisk& disk : info.disks) {
    all["held_disks"].push_back({{"id", disk.id},
                                 {"size_bytes", disk.size},
                                 {"stands_alone", disk.stands_alone},
                                 {"data_bytes", disk.data_bytes},
                                 {"stored_bytes", disk.stored_bytes}});
  }
  for (const auto& card : config.networks) all["networks"].push_back(BackendOf(card));
  all["sockets"] = SocketsOf(config);
  return all;
}

void PrintRow(const std::string& key, const ordered_json& value) {
  if (key == "held_disks") {
    const auto size = [&](const char* field) {
      return kvmcore::FormatSize(value[field].get<uint64_t>());
    };
    fmt::print("{:<14}{}: {} of {}, stored in {}\n", "holds",
               absl::Utf8SafeCHexEscape(value["id"].get<std::string>()), size("data_bytes"),
               size("size_bytes"), size("stored_bytes"));
  } else if (key.ends_with("_bytes")) {
    fmt::print("{:<14}{}\n", key.substr(0, key.find('_')),
               kvmcore::FormatSize(value.get<uint64_t>()));
  } else {
    fmt::print(
        "{:<14}{}\n", key,
        value.is_string() ? absl::Utf8SafeCHexEscape(value.get<std::string>()) : value.dump());
  }
}

}  // namespace

int ShowSnapshot(const SnapshotName& name, bool json) {
  const absl::StatusOr<Snapshot> snapshot = name.Open();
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
    if (name.is_stored()) return VerifyStored(name, std::ref(line));
    const absl::StatusOr<Snapshot> snapshot = name.Open();
    return snapshot.ok() ? snapshot->Verify(std::ref(line)) : snapshot.status();
  }();
  if (json) PrintJson({{"intact", status.ok()}, {"problem", std::string(status.message())}});
  if (!json && status.ok()) fmt::print("the snapshot is intact\n");
  return status.ok() ? kSuccess : Fail(status);
}

int ExportDisk(const SnapshotName& name, const DiskExport& what) {
  const absl::StatusOr<Snapshot> snapshot = name.Open();
  if (!snapshot.ok()) return Fail(snapshot.status());
  const absl::StatusOr<kvmcore::DiskConfig> disk = ChooseDisk(*snapshot, what);
  if (!disk.ok()) return Fail(disk.status());
  const absl::Status status = [&] {
    ProgressLine line("exporting");
    return snapshot->ExportDisk(*disk, what.file, std::ref(line));
  }();
  return status.ok() ? kSuccess : Fail(status);
}

int MergeSnapshot(const SnapshotName& name, const SnapshotName& to, kvmcore::MemoryFormat format) {
  const absl::Status status = [&] {
    ProgressLine line("merging");
    const absl::StatusOr<Snapshot> snapshot = name.Open();
    return snapshot.ok() ? snapshot->Merge(to.files(), format, std::ref(line)) : snapshot.status();
  }();
  return status.ok() ? kSuccess : Fail(status);
}

}  // namespace vmm
