// Fills in the objects that flatc generates from saved_state.fbs. state_decoder.cc is its mirror.
#include "base/flat_buffer.h"
#include "machine/saved_state.h"
#include "saved_state_generated.h"

namespace kvmcore {
namespace {

std::unique_ptr<saved::ConfigT> EncodeShape(const GuestShape& shape,
                                            const DeviceBindings& bindings) {
  auto table = std::make_unique<saved::ConfigT>();
  table->vcpus = shape.vcpus;
  table->memory = shape.memory;
  table->page_size = static_cast<uint8_t>(shape.page_size);
  table->user_its = shape.its == ItsKind::kUser;
  table->keyboard = shape.keyboard;
  table->smt = shape.smt;
  table->mmio = shape.transport == Transport::kMmio;
  table->cmdline = shape.cmdline.value_or("");
  for (const DeviceShape& device : shape.devices) {
    auto record = std::make_unique<saved::DeviceRecordT>();
    record->kind = device.key.kind;
    record->id = device.key.id;
    record->shape = device.settings;
    record->binding = bindings.at(device.key);
    table->devices.push_back(std::move(record));
  }
  return table;
}

std::unique_ptr<saved::ItemsT> EncodeItems(const arch::StateItems& items) {
  auto table = std::make_unique<saved::ItemsT>();
  for (const auto& [id, value] : items.values) {
    auto item = std::make_unique<saved::ItemT>();
    item->id = id;
    item->value = value;
    table->all.push_back(std::move(item));
  }
  return table;
}

std::unique_ptr<saved::UartT> EncodeUart(const UartState& uart) {
  auto table = std::make_unique<saved::UartT>();
  table->ier = uart.ier;
  table->lcr = uart.lcr;
  table->mcr = uart.mcr;
  table->scr = uart.scr;
  table->divisor = uart.divisor;
  table->fifo_enabled = uart.fifo_enabled;
  table->thr_empty_pending = uart.thr_empty_pending;
  table->overrun = uart.overrun;
  table->looped_back = uart.looped_back;
  table->input = uart.input;
  return table;
}

std::unique_ptr<saved::QueueT> EncodeQueue(const virtio::QueueState& queue) {
  auto table = std::make_unique<saved::QueueT>();
  table->size = queue.size;
  table->vector = queue.vector;
  table->ready = queue.ready;
  table->descriptors = queue.descriptors;
  table->available = queue.available;
  table->used = queue.used;
  table->position = queue.position;
  table->unanswered = queue.unanswered;
  return table;
}

std::unique_ptr<saved::MsixVectorT> EncodeVector(const pci::MsixVector& vector) {
  const auto& [address_low, address_high, data, control] = vector.entry;
  auto table = std::make_unique<saved::MsixVectorT>();
  table->address_low = address_low;
  table->address_high = address_high;
  table->data = data;
  table->control = control;
  table->pending = vector.pending;
  return table;
}

std::unique_ptr<saved::DeviceT> EncodeDevice(const DeviceState& device) {
  const virtio::State& state = device.virtio;
  auto table = std::make_unique<saved::DeviceT>();
  table->type = device.type;
  table->status = state.status;
  table->driver_features = state.driver_features;
  table->device_feature_select = state.device_feature_select;
  table->driver_feature_select = state.driver_feature_select;
  table->queue_select = state.queue_select;
  table->config_generation = state.config_generation;
  table->config_vector = state.config_vector;
  for (const auto& queue : state.queues) table->queues.push_back(EncodeQueue(queue));
  table->interrupt_status = state.interrupt_status;
  table->own = state.device;
  table->pci_config = StringOf(device.pci.config);
  for (const auto& vector : device.pci.vectors) table->vectors.push_back(EncodeVector(vector));
  return table;
}

std::unique_ptr<saved::HeldDiskT> EncodeHeldDisk(const HeldDisk& disk) {
  auto table = std::make_unique<saved::HeldDiskT>();
  table->number = disk.number;
  table->size = disk.size;
  for (const FileStamp& stamp : disk.base) {
    saved::StampT& entry = *table->base.emplace_back(std::make_unique<saved::StampT>());
    entry.size = stamp.size;
    entry.modified = stamp.modified;
    entry.checksum = stamp.checksum;
  }
  return table;
}

}  // namespace

std::string Encode(const SavedState& state) {
  saved::MachineT table;
  table.architecture = state.architecture;
  table.config = EncodeShape(state.shape, state.former_bindings);
  table.chipset = EncodeItems(state.board.chipset);
  for (const auto& vcpu : state.board.vcpus) table.vcpus.push_back(EncodeItems(vcpu));
  table.console = EncodeUart(state.console);
  for (const auto& device : state.devices) table.devices.push_back(EncodeDevice(device));
  for (const auto& disk : state.held_disks) table.held_disks.push_back(EncodeHeldDisk(disk));
  return Pack(table);
}

}  // namespace kvmcore
