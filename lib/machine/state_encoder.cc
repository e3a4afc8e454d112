#include "machine/saved_state.h"
#include "saved_state_generated.h"

namespace kvmcore {
namespace {

using flatbuffers::Offset;

class Encoder {
 public:
  std::string Finish(const SavedState& state) {
    out_.Finish(saved::CreateMachine(out_, Put(state.architecture),
                                     Put(state.config, state.disk_times), Put(state.board.chipset),
                                     List(state.board.vcpus), Put(state.console),
                                     List(state.devices)));
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  Offset<flatbuffers::String> Put(const std::string& text) { return out_.CreateString(text); }
  Offset<flatbuffers::String> Put(const MacAddress& mac) { return Put(StringOf(mac)); }

  Offset<saved::Disk> Put(const DiskConfig& disk, int64_t modified) {
    return saved::CreateDisk(out_, Put(disk.id), Put(disk.path.native()), disk.read_only, modified);
  }
  Offset<saved::Forward> Put(const PortForward& forward) {
    return saved::CreateForward(out_, forward.host_port, forward.guest_port, forward.udp,
                                Put(forward.host_address));
  }
  Offset<saved::Vsock> Put(const VsockConfig& vsock) {
    return saved::CreateVsock(out_, Put(vsock.socket.native()), vsock.guest_cid);
  }
  Offset<saved::Balloon> Put(const BalloonConfig& balloon) {
    return saved::CreateBalloon(out_, balloon.target, balloon.deflate_on_oom,
                                balloon.free_page_reporting, balloon.stats_interval.count());
  }
  Offset<saved::Hotplug> Put(const HotplugConfig& hotplug) {
    return saved::CreateHotplug(out_, hotplug.size, hotplug.block_size, hotplug.slot_size);
  }
  Offset<saved::Register> Put(const std::pair<const uint64_t, std::string>& item) {
    return saved::CreateRegister(out_, item.first, Put(item.second));
  }
  Offset<saved::Queue> Put(const virtio::QueueState& queue) {
    return saved::CreateQueue(out_, queue.size, queue.vector, queue.ready, queue.descriptors,
                              queue.available, queue.used, queue.position,
                              out_.CreateVector(queue.unanswered));
  }
  Offset<saved::MsixVector> Put(const pci::MsixVector& vector) {
    return saved::CreateMsixVector(out_, vector.entry[0], vector.entry[1], vector.entry[2],
                                   vector.entry[3], vector.pending);
  }
  Offset<saved::Uart> Put(const UartState& uart) {
    return saved::CreateUart(out_, uart.ier, uart.lcr, uart.mcr, uart.scr, uart.divisor,
                             uart.fifo_enabled, uart.thr_empty_pending, uart.overrun,
                             Put(uart.looped_back), Put(uart.input));
  }
  Offset<saved::Registers> Put(const arch::Registers& registers);
  Offset<saved::Network> Put(const NetworkConfig& network);
  Offset<saved::Config> Put(const MachineConfig& config, const std::vector<int64_t>& disk_times);
  Offset<saved::Device> Put(const DeviceState& device);

  template <typename T>
  auto Maybe(const std::optional<T>& value) -> decltype(Put(*value)) {
    return value ? Put(*value) : 0;
  }
  template <typename Items>
  auto List(const Items& items) -> Offset<flatbuffers::Vector<decltype(Put(*items.begin()))>> {
    std::vector<decltype(Put(*items.begin()))> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) offsets.push_back(Put(item));
    return out_.CreateVector(offsets);
  }

  flatbuffers::FlatBufferBuilder out_;
};

Offset<saved::Registers> Encoder::Put(const arch::Registers& registers) {
  return saved::CreateRegisters(out_, List(registers.values));
}

Offset<saved::Network> Encoder::Put(const NetworkConfig& network) {
  const auto* tap = std::get_if<TapNetwork>(&network.backend);
  const UserNetwork user = tap ? UserNetwork() : std::get<UserNetwork>(network.backend);
  return saved::CreateNetwork(out_, Put(network.id), tap ? Put(tap->name) : 0, Maybe(network.mac),
                              List(user.forwards), user.host_loopback);
}

Offset<saved::Config> Encoder::Put(const MachineConfig& config,
                                   const std::vector<int64_t>& disk_times) {
  std::vector<Offset<saved::Disk>> disks(config.disks.size());
  for (size_t i = 0; i < disks.size(); ++i) disks[i] = Put(config.disks[i], disk_times.at(i));
  return saved::CreateConfig(
      out_, config.vcpus, config.memory, static_cast<uint8_t>(config.page_size),
      config.its == ItsKind::kUser, config.keyboard, config.transport == Transport::kMmio,
      out_.CreateVector(disks), List(config.networks), Maybe(config.vsock), config.entropy,
      Maybe(config.balloon), Maybe(config.hotplug), Maybe(config.cmdline));
}

Offset<saved::Device> Encoder::Put(const DeviceState& device) {
  const virtio::State& state = device.virtio;
  return saved::CreateDevice(out_, device.type, state.status, state.driver_features,
                             state.device_feature_select, state.driver_feature_select,
                             state.queue_select, state.config_generation, state.config_vector,
                             List(state.queues), state.interrupt_status, Put(state.device),
                             Put(StringOf(device.pci.config)), List(device.pci.vectors));
}

}  // namespace

std::string Encode(const SavedState& state) { return Encoder().Finish(state); }

}  // namespace kvmcore
