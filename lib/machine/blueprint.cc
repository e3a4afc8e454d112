#include "machine/blueprint.h"

#include "base/status.h"
#include "devices/block/open.h"
#include "machine/device_kinds.h"

namespace kvmcore {
namespace {

GuestShape ShapeWithoutDevices(const MachineConfig& config) {
  return {.vcpus = config.vcpus,
          .memory = config.memory,
          .page_size = config.page_size,
          .its = config.its,
          .keyboard = config.keyboard,
          .transport = config.transport.value_or(Transport::kPci),
          .cmdline = config.cmdline,
          .smt = config.smt};
}

HostBindings BindingsWithoutDevices(const MachineConfig& config) {
  return {.kernel = config.kernel,
          .initrd = config.initrd,
          .swap = {.memory_limit = config.memory_limit,
                   .directory = config.swap_directory,
                   .store = config.swap},
          .cache = config.cache,
          .devices = {},
          .embedders_devices = config.devices,
          .console = config.console,
          .on_device_failure = config.on_device_failure,
          .on_warning = config.on_warning,
          .on_thread_start = config.on_thread_start,
          .kick_signal = config.kick_signal,
          .async_page_faults = config.async_page_faults,
          .track_dirty_pages = config.track_dirty_pages};
}

absl::Status JoinDevices(const GuestShape& shape, const DeviceBindings& bindings,
                         MachineConfig& config) {
  std::map<const ListedKind*, std::vector<DeviceRecord>> by_kind;
  for (const DeviceShape& device : shape.devices) {
    ASSIGN_OR_RETURN(const ListedKind* kind, FindKind(device.key.kind));
    by_kind[kind].push_back(RecordOf(device, bindings));
  }
  for (const auto& kind : DeviceKinds()) RETURN_IF_ERROR(kind->Join(by_kind[kind.get()], config));
  return absl::OkStatus();
}

}  // namespace

DeviceRecord RecordOf(const DeviceShape& device, const DeviceBindings& bindings) {
  return {.id = device.key.id, .shape = device.settings, .binding = bindings.at(device.key)};
}

Blueprint BlueprintOf(const MachineConfig& config) {
  Blueprint blueprint = {.shape = ShapeWithoutDevices(config),
                         .host = BindingsWithoutDevices(config),
                         .layout = RamLayout(config)};
  SplitDevices(config, blueprint.shape, blueprint.host.devices);
  return blueprint;
}

void SplitDevices(const MachineConfig& config, GuestShape& shape, DeviceBindings& bindings) {
  for (const auto& kind : DeviceKinds()) {
    for (const DeviceRecord& record : kind->Split(config)) {
      const DeviceKey key = {.kind = std::string(kind->name()), .id = record.id};
      shape.devices.push_back({.key = key, .settings = record.shape});
      bindings[key] = record.binding;
    }
  }
}

absl::Status ApplyShape(const GuestShape& shape, const DeviceBindings& bindings,
                        MachineConfig& config) {
  config.vcpus = shape.vcpus;
  config.memory = shape.memory;
  config.page_size = shape.page_size;
  config.its = shape.its;
  config.keyboard = shape.keyboard;
  config.transport = shape.transport;
  config.cmdline = shape.cmdline;
  config.smt = shape.smt;
  const std::vector<DiskConfig> former_disks = config.disks;
  RETURN_IF_ERROR(JoinDevices(shape, bindings, config));
  KeepStores(former_disks, config.disks);
  return absl::OkStatus();
}

void KeepStores(std::span<const DiskConfig> former, std::span<DiskConfig> disks) {
  for (size_t i = 0; i < std::min(former.size(), disks.size()); ++i) {
    if (!HasImage(disks[i])) disks[i].store = former[i].store;
  }
}

}  // namespace kvmcore
