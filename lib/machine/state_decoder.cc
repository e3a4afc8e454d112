#include "devices/net/card.h"
#include "machine/saved_state.h"
#include "saved_state_generated.h"

namespace kvmcore {
namespace {

class Decoder {
 public:
  explicit Decoder(size_t size) : budget_(size) {}

  absl::StatusOr<SavedState> Finish(const saved::Machine& machine) {
    SavedState state;
    state.architecture = Get(*machine.architecture());
    state.config = Get(*machine.config());
    state.board.chipset = Get(*machine.chipset());
    state.console = Get(*machine.console());
    List(*machine.vcpus(), state.board.vcpus);
    List(*machine.devices(), state.devices);
    for (const saved::Disk* disk : *machine.config()->disks()) {
      state.disk_times.push_back(disk->modified());
    }
    if (!sound_ || state.board.vcpus.size() != state.config.vcpus)
      return DataLoss("its parts do not agree");
    return state;
  }

 private:
  // One string can be referred to any number of times, so together they get no more than there is.
  std::string Get(const flatbuffers::String& text) {
    sound_ &= text.size() <= budget_;
    if (!sound_) return "";
    budget_ -= text.size();
    return text.str();
  }
  template <typename T>
  T Exactly(const flatbuffers::String& bytes) {
    T value{};
    sound_ &= bytes.size() == sizeof(value);
    if (sound_) std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }
  template <typename Tables, typename Item>
  void List(const Tables& tables, std::vector<Item>& items) {
    for (const auto* table : tables) items.push_back(Get(*table));
  }

  DiskConfig Get(const saved::Disk& disk) {
    return {Get(*disk.path()), disk.read_only(), Get(*disk.id())};
  }
  PortForward Get(const saved::Forward& forward) {
    return {forward.host_port(), forward.guest_port(), forward.udp(), Get(*forward.host_address())};
  }

  NetworkConfig Get(const saved::Network& network) {
    UserNetwork user = {.host_loopback = network.host_loopback()};
    List(*network.forwards(), user.forwards);
    NetworkConfig config = {.backend = user, .id = Get(*network.id())};
    if (network.tap()) config.backend = TapNetwork{Get(*network.tap())};
    if (network.mac()) config.mac = Exactly<MacAddress>(*network.mac());
    return config;
  }

  MachineConfig Get(const saved::Config& from) {
    sound_ &= from.page_size() <= static_cast<uint8_t>(PageSize::kHuge);
    MachineConfig config = {.vcpus = from.vcpus(),
                            .memory = from.memory(),
                            .page_size = static_cast<PageSize>(from.page_size()),
                            .its = from.user_its() ? ItsKind::kUser : ItsKind::kKernel,
                            .keyboard = from.keyboard(),
                            .entropy = from.entropy(),
                            .transport = from.mmio() ? Transport::kMmio : Transport::kPci};
    List(*from.disks(), config.disks);
    List(*from.networks(), config.networks);
    for (size_t i = 0; i < config.networks.size(); ++i) {
      config.networks[i].mac = net::MacOf(config.networks[i], i);  // Older snapshots may lack it.
    }
    if (from.cmdline()) config.cmdline = Get(*from.cmdline());
    if (const auto* vsock = from.vsock())
      config.vsock = {Get(*vsock->socket()), vsock->guest_cid()};
    if (const auto* balloon = from.balloon()) {
      config.balloon = {balloon->target(), balloon->deflate_on_oom(),
                        balloon->free_page_reporting(),
                        std::chrono::seconds(balloon->stats_seconds())};
    }
    if (const auto* hotplug = from.hotplug())
      config.hotplug = {hotplug->size(), hotplug->block_size(), hotplug->slot_size()};
    return config;
  }

  arch::Registers Get(const saved::Registers& from) {
    arch::Registers registers;
    for (const saved::Register* item : *from.all())
      registers.values[item->id()] = Get(*item->value());
    return registers;
  }

  UartState Get(const saved::Uart& uart) {
    return {uart.ier(),
            uart.lcr(),
            uart.mcr(),
            uart.scr(),
            uart.divisor(),
            uart.fifo_enabled(),
            uart.thr_empty_pending(),
            uart.overrun(),
            Get(*uart.looped_back()),
            Get(*uart.input())};
  }

  virtio::QueueState Get(const saved::Queue& queue) {
    virtio::QueueState state = {queue.size(),        queue.vector(),    queue.ready(),
                                queue.descriptors(), queue.available(), queue.used(),
                                queue.position()};
    if (const auto* heads = queue.unanswered()) {
      sound_ &= heads->size() <= virtio::kMaxQueueSize;
      if (sound_) state.unanswered.assign(heads->begin(), heads->end());
    }
    return state;
  }
  static pci::MsixVector Get(const saved::MsixVector& vector) {
    return {{vector.address_low(), vector.address_high(), vector.data(), vector.control()},
            vector.pending()};
  }

  DeviceState Get(const saved::Device& from) {
    DeviceState device = {from.type(),
                          {from.status(),
                           from.driver_features(),
                           from.device_feature_select(),
                           from.driver_feature_select(),
                           from.queue_select(),
                           from.config_generation(),
                           from.config_vector(),
                           {},
                           from.interrupt_status(),
                           Get(*from.own())},
                          {Exactly<pci::ConfigSpace::Bytes>(*from.pci_config()), {}}};
    List(*from.queues(), device.virtio.queues);
    List(*from.vectors(), device.pci.vectors);
    return device;
  }

  size_t budget_;
  bool sound_ = true;
};

}  // namespace

absl::StatusOr<SavedState> Decode(const std::string& bytes) {
  // A table takes at least a reference and its own header.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), 8,
                                 std::min<size_t>(bytes.size() / 8, 500'000));
  if (!saved::VerifyMachineBuffer(verifier)) return DataLoss("it is not a machine's state");
  return Decoder(bytes.size()).Finish(*saved::GetMachine(bytes.data()));
}

}  // namespace kvmcore
