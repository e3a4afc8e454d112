#include "machine/version_1_devices.h"

#include <set>

#include "base/status.h"
#include "devices/net/card.h"

namespace kvmcore {
namespace {

// Version 1 had no choice of these, so today's defaults must not fill them in.
constexpr uint16_t kQueues = 1;
constexpr DiskFormat kDiskFormat = DiskFormat::kRaw;

DiskConfig ReadDisk(const saved::DiskT& saved) {
  return {.path = saved.path,
          .read_only = saved.read_only,
          .id = saved.id,
          .format = kDiskFormat,
          .queues = kQueues};
}

absl::StatusOr<NetworkConfig> ReadNetwork(const saved::NetworkT& saved, size_t number) {
  NetworkConfig card = {.id = saved.id, .queues = kQueues};
  if (saved.tap.empty()) {
    UserNetwork user = {.host_loopback = saved.host_loopback};
    for (const auto& forward : saved.forwards) {
      user.forwards.push_back({.host_port = forward->host_port,
                               .guest_port = forward->guest_port,
                               .udp = forward->udp,
                               .host_address = forward->host_address});
    }
    card.backend = user;
  } else {
    card.backend = TapNetwork{saved.tap};
  }

  // A default address was not saved.
  MacAddress mac = net::MacOf(card, number);
  if (!saved.mac.empty()) {
    if (saved.mac.size() != mac.size()) return DataLoss("a MAC address has the wrong size");
    std::ranges::copy(saved.mac, mac.begin());
  }
  card.mac = mac;
  return card;
}

// Two devices could share an id, and now each needs its own.
template <typename Config>
void PartSharedIds(std::vector<Config>& devices) {
  std::set<std::string> taken;
  for (Config& device : devices) {
    while (!taken.insert(device.id).second) device.id += '_';
  }
}

}  // namespace

absl::StatusOr<MachineConfig> ReadVersion1Devices(const saved::ConfigT& saved) {
  MachineConfig config;
  for (const auto& disk : saved.disks) config.disks.push_back(ReadDisk(*disk));
  for (size_t i = 0; i < saved.networks.size(); ++i) {
    ASSIGN_OR_RETURN(config.networks.emplace_back(), ReadNetwork(*saved.networks[i], i));
  }
  PartSharedIds(config.disks);
  PartSharedIds(config.networks);

  if (const auto& vsock = saved.vsock) {
    config.vsock = {.socket = vsock->socket, .guest_cid = vsock->guest_cid};
  }
  config.entropy = saved.entropy;
  if (const auto& balloon = saved.balloon) {
    config.balloon = {.target = balloon->target,
                      .deflate_on_oom = balloon->deflate_on_oom,
                      .free_page_reporting = balloon->free_page_reporting,
                      .stats_interval = std::chrono::seconds(balloon->stats_seconds)};
  }
  if (const auto& hotplug = saved.hotplug) {
    config.hotplug = {
        .size = hotplug->size, .block_size = hotplug->block_size, .slot_size = hotplug->slot_size};
  }
  return config;
}

}  // namespace kvmcore
