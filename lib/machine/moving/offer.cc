#include "machine/moving/offer.h"

#include "arch/arch.h"
#include "base/flat_buffer.h"
#include "machine/blueprint.h"
#include "machine/device_kinds.h"
#include "offer_generated.h"

namespace kvmcore {
namespace {

constexpr size_t kMaxOfferedDevices = 64;

std::string EncodeWithoutBindings(SavedState state) {
  for (auto& [key, binding] : state.former_bindings) binding.clear();
  return Encode(state);
}

absl::StatusOr<SavedState> DecodeOfferedState(const std::string& bytes) {
  absl::StatusOr<SavedState> state = Decode(bytes);
  if (!state.ok()) return WithContext("cannot use the guest's state", state.status());
  if (state->architecture != arch::Name()) {
    return FailedPrecondition("the guest is for {}, but the target is {}",
                              Quote(state->architecture), arch::Name());
  }
  if (state->shape.devices.size() > kMaxOfferedDevices) {
    return OutOfRange("the guest has more than {} devices", kMaxOfferedDevices);
  }
  return state;
}

// A disk that brings all of itself, and is thrown away at the end, needs nothing of the host's.
void AddDisksThatNeedNoFile(std::span<const OfferedDisk> offered, std::vector<DiskConfig>& lent) {
  for (const OfferedDisk& disk : offered.subspan(std::min(lent.size(), offered.size()))) {
    if (!disk.record.stands_alone() || disk.is_lasting) return;
    lent.emplace_back();
  }
}

absl::Status Lend(const ListedKind& kind, const MachineConfig& host, const GuestShape& shape,
                  DeviceBindings& bindings) {
  std::vector<DeviceKey> keys;
  for (const DeviceShape& device : shape.devices) {
    if (device.key.kind == kind.name()) keys.push_back(device.key);
  }
  const std::vector<DeviceRecord> lent = kind.Split(host);
  if (keys.size() != lent.size()) {
    return InvalidArgument("the guest needs {} of {}, and the target was given {}", keys.size(),
                           kind.flag().name, lent.size());
  }
  for (size_t i = 0; i < keys.size(); ++i) bindings[keys[i]] = lent[i].binding;
  return absl::OkStatus();
}

// Limits travel with the guest, but the target's own come first. Both have as many devices.
void OverrideRateLimits(const MachineConfig& given, MachineConfig& config) {
  for (size_t i = 0; i < config.disks.size(); ++i) {
    OverrideRateLimit(given.disks[i].rate_limit, config.disks[i].rate_limit);
  }
  for (size_t i = 0; i < config.networks.size(); ++i) {
    OverrideRateLimit(given.networks[i].receive_limit, config.networks[i].receive_limit);
    OverrideRateLimit(given.networks[i].send_limit, config.networks[i].send_limit);
  }
}

// No file that exists is ever written. Without an overlay, a writable disk's path is a new file.
void ChooseOverlay(const OfferedDisk& offered, DiskConfig& disk) {
  if (disk.read_only) {
    disk.overlay = false;
    disk.overlay_path.clear();
  } else if (disk.path.empty() || !offered.record.stands_alone() || offered.builds_on_snapshot) {
    disk.overlay = true;
  } else if (!disk.overlay && disk.overlay_path.empty()) {
    disk.format = DiskFormat::kRaw;
  }
}

}  // namespace

std::string Offer::Encode() const {
  SavedState with_all_disks = state;
  with_all_disks.held_disks.clear();
  offered::OfferT table;
  for (const OfferedDisk& disk : disks) {
    with_all_disks.held_disks.push_back(disk.record);
    offered::DiskT& entry = *table.disks.emplace_back(std::make_unique<offered::DiskT>());
    entry.travels = disk.travels;
    entry.builds_on_snapshot = disk.builds_on_snapshot;
    entry.is_lasting = disk.is_lasting;
  }
  table.state = EncodeWithoutBindings(std::move(with_all_disks));
  table.generation = StringOf(generation);
  table.may_post_copy = may_post_copy;
  table.builds_on_snapshot = builds_on_snapshot;
  return Pack(table);
}

absl::StatusOr<Offer> Offer::Decode(const std::string& bytes) {
  const absl::StatusOr<offered::OfferT> table = Unpack<offered::OfferT>(bytes);
  if (!table.ok()) return WithContext("cannot use the source's offer", table.status());
  Offer offer;
  ASSIGN_OR_RETURN(offer.state, DecodeOfferedState(table->state));
  const std::vector<HeldDisk>& records = offer.state.held_disks;
  RETURN_IF_ERROR(CheckHeldDisks(records, table->disks.size()));
  if (records.size() != table->disks.size() || table->generation.size() != sizeof(generation)) {
    return DataLoss("the source's offer is damaged");
  }

  std::ranges::copy(table->generation, offer.generation.begin());
  offer.may_post_copy = table->may_post_copy;
  offer.builds_on_snapshot = table->builds_on_snapshot;
  for (const HeldDisk& record : records) {
    const offered::DiskT& entry = *table->disks[record.number];
    offer.disks.push_back({.record = record,
                           .travels = entry.travels,
                           .builds_on_snapshot = entry.builds_on_snapshot,
                           .is_lasting = entry.is_lasting});
  }
  return offer;
}

absl::StatusOr<MachineConfig> Offer::ConfigOn(MachineConfig host) const {
  AddDisksThatNeedNoFile(disks, host.disks);
  // A sandbox needs no socket.
  const bool has_vsock = std::ranges::any_of(
      state.shape.devices, [](const DeviceShape& device) { return device.key.kind == "vsock"; });
  if (has_vsock && !host.vsock) host.vsock = VsockConfig();
  DeviceBindings bindings;
  for (const DeviceShape& device : state.shape.devices) bindings[device.key] = "";
  for (const auto& kind : DeviceKinds()) {
    if (kind->flag().rebinds) RETURN_IF_ERROR(Lend(*kind, host, state.shape, bindings));
  }
  const MachineConfig given = host;
  RETURN_IF_ERROR(ApplyShape(state.shape, bindings, host));
  OverrideRateLimits(given, host);
  if (host.vsock && host.vsock->socket.empty() && !host.vsock->has_agent) {
    return InvalidArgument("the guest needs 1 of --vsock, and the target was given 0");
  }

  if (host.disks.size() != disks.size()) return DataLoss("the source's offer is damaged");
  for (size_t i = 0; i < disks.size(); ++i) ChooseOverlay(disks[i], host.disks[i]);
  return host;
}

std::string Farewell::Encode() const {
  offered::FarewellT table;
  table.state = EncodeWithoutBindings(state);
  table.is_paused = is_paused;
  return Pack(table);
}

absl::StatusOr<Farewell> Farewell::Decode(const std::string& bytes) {
  const absl::StatusOr<offered::FarewellT> table = Unpack<offered::FarewellT>(bytes);
  if (!table.ok()) return WithContext("cannot use the guest's state", table.status());
  ASSIGN_OR_RETURN(SavedState state, DecodeOfferedState(table->state));
  return Farewell{.state = std::move(state), .is_paused = table->is_paused};
}

}  // namespace kvmcore
