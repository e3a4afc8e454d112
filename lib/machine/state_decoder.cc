// Reads the objects that flatc generates from saved_state.fbs. state_encoder.cc is its mirror.
#include "base/flat_buffer.h"
#include "machine/blueprint.h"
#include "machine/saved_state.h"
#include "machine/version_1_devices.h"
#include "saved_state_generated.h"

namespace kvmcore {
namespace {

constexpr size_t kMaxSavedDevices = 64;  // More than any bus has room for.

absl::StatusOr<GuestShape> DecodeShapeWithoutDevices(const saved::ConfigT& table) {
  if (table.page_size > static_cast<uint8_t>(PageSize::kHuge)) {
    return DataLoss("its page size is unknown");
  }
  GuestShape shape = {.vcpus = table.vcpus,
                      .memory = table.memory,
                      .page_size = static_cast<PageSize>(table.page_size),
                      .its = table.user_its ? ItsKind::kUser : ItsKind::kKernel,
                      .keyboard = table.keyboard,
                      .transport = table.mmio ? Transport::kMmio : Transport::kPci,
                      .smt = table.smt};
  if (!table.cmdline.empty()) shape.cmdline = table.cmdline;
  return shape;
}

// It reads both version 1's fields and the records, of which a state has only one or the other.
absl::Status DecodeDeviceList(const saved::ConfigT& table, GuestShape& shape,
                              DeviceBindings& bindings) {
  if (table.disks.size() + table.networks.size() + table.devices.size() > kMaxSavedDevices) {
    return DataLoss("it has more than {} devices", kMaxSavedDevices);
  }
  ASSIGN_OR_RETURN(const MachineConfig from_version_1, ReadVersion1Devices(table));
  SplitDevices(from_version_1, shape, bindings);

  for (const auto& record : table.devices) {
    const DeviceKey key = {.kind = record->kind, .id = record->id};
    const bool is_new = bindings.emplace(key, record->binding).second;
    if (!is_new) return DataLoss("it has one device twice");
    shape.devices.push_back({.key = key, .settings = record->shape});
  }
  return absl::OkStatus();
}

arch::StateItems DecodeItems(const saved::ItemsT& table) {
  arch::StateItems items;
  for (const auto& item : table.all) items.values[item->id] = item->value;
  return items;
}

UartState DecodeUart(const saved::UartT& table) {
  return {.ier = table.ier,
          .lcr = table.lcr,
          .mcr = table.mcr,
          .scr = table.scr,
          .divisor = table.divisor,
          .fifo_enabled = table.fifo_enabled,
          .thr_empty_pending = table.thr_empty_pending,
          .overrun = table.overrun,
          .looped_back = table.looped_back,
          .input = table.input};
}

virtio::QueueState DecodeQueue(const saved::QueueT& table) {
  return {.size = table.size,
          .vector = table.vector,
          .ready = table.ready,
          .descriptors = table.descriptors,
          .available = table.available,
          .used = table.used,
          .position = table.position,
          .unanswered = table.unanswered};
}

virtio::State DecodeVirtio(const saved::DeviceT& table) {
  virtio::State state = {.status = table.status,
                         .driver_features = table.driver_features,
                         .device_feature_select = table.device_feature_select,
                         .driver_feature_select = table.driver_feature_select,
                         .queue_select = table.queue_select,
                         .config_generation = table.config_generation,
                         .config_vector = table.config_vector,
                         .interrupt_status = table.interrupt_status,
                         .device = table.own};
  for (const auto& queue : table.queues) state.queues.push_back(DecodeQueue(*queue));
  return state;
}

absl::StatusOr<virtio::PciState> DecodePci(const saved::DeviceT& table) {
  virtio::PciState state;
  if (table.pci_config.size() != state.config.size()) {
    return DataLoss("a device's PCI header has the wrong size");
  }
  std::ranges::copy(std::as_bytes(std::span(table.pci_config)), state.config.begin());
  for (const auto& vector : table.vectors) {
    state.vectors.push_back(
        {.entry = {vector->address_low, vector->address_high, vector->data, vector->control},
         .pending = vector->pending});
  }
  return state;
}

HeldDisk DecodeHeldDisk(const saved::HeldDiskT& table) {
  HeldDisk disk = {.number = table.number, .size = table.size};
  for (const auto& stamp : table.base) {
    disk.base.push_back(
        {.size = stamp->size, .modified = stamp->modified, .checksum = stamp->checksum});
  }
  return disk;
}

}  // namespace

absl::StatusOr<SavedState> Decode(const std::string& bytes) {
  ASSIGN_OR_RETURN(const auto table, Unpack<saved::MachineT>(bytes));
  SavedState state;
  state.architecture = table.architecture;

  ASSIGN_OR_RETURN(state.shape, DecodeShapeWithoutDevices(*table.config));
  RETURN_IF_ERROR(DecodeDeviceList(*table.config, state.shape, state.former_bindings));

  if (table.vcpus.size() != state.shape.vcpus) return DataLoss("it lacks the state of some vCPU");
  state.board.chipset = DecodeItems(*table.chipset);
  for (const auto& vcpu : table.vcpus) state.board.vcpus.push_back(DecodeItems(*vcpu));
  state.console = DecodeUart(*table.console);

  for (const auto& device : table.devices) {
    ASSIGN_OR_RETURN(const virtio::PciState pci, DecodePci(*device));
    state.devices.push_back({.type = device->type, .virtio = DecodeVirtio(*device), .pci = pci});
  }
  for (const auto& disk : table.held_disks) state.held_disks.push_back(DecodeHeldDisk(*disk));
  return state;
}

}  // namespace kvmcore
