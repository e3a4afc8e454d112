// The devices that kvmcore has. Plain data.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

namespace kvmcore {

// How the guest reaches virtio devices.
enum class Transport : uint8_t { kPci, kMmio };

// Of a disk's image.
enum class DiskFormat : uint8_t {
  kDetect,  // An image that would be written is refused if it looks like anything but raw.
  kRaw,
  kQcow2,  // It is never written, so the disk is read-only or has an overlay.
};

// A virtio block device. An image has one writer or many readers.
struct DiskConfig {
  std::filesystem::path path;  // An image or a block device.
  bool read_only = false;
  // By default "disk0" and so on. No two disks share one. Its first 20 bytes are the serial number.
  std::string id = {};

  // Leaves the image as it is. The guest's writes go to an overlay, which snapshots hold.
  bool overlay = false;
  // Implies `overlay`. A file keeps it for the next run. A directory, by default /var/tmp, has it
  // only until the machine is gone.
  std::filesystem::path overlay_path = {};
  DiskFormat format = DiskFormat::kDetect;
  bool backing_files = false;  // Lets a qcow2 image name other files, which the guest then reads.
  // The socket of a vhost-user backend, in place of an image. It can reach all of the guest's
  // memory.
  std::filesystem::path vhost_user = {};
  uint16_t queues = 0;  // Up to 64. By default there is one for each vCPU, up to 16.
};

// For `MachineStats::disks`.
struct DiskStats {
  uint64_t errors = 0;  // Requests and flushes that the host failed.
  uint64_t stalls = 0;  // How often the guest was paused because the host had no room.
};

// For `MachineStats::devices`. Of a vhost-user disk, only the interrupts are counted.
struct DeviceStats {
  uint64_t requests = 0;          // That the device has answered. For a card, these are buffers.
  uint64_t bytes_from_guest = 0;  // In those requests, with their headers.
  uint64_t bytes_to_guest = 0;
  uint64_t interrupts = 0;
};

// Listens on the host, for the guest on a `UserNetwork`.
struct PortForward {
  uint16_t host_port = 0;
  uint16_t guest_port = 0;
  bool udp = false;
  std::string host_address = "127.0.0.1";  // IPv4.
};

// A private IPv4 network behind this process's own sockets, which needs no privileges.
struct UserNetwork {
  std::vector<PortForward> forwards = {};
  bool host_loopback = true;  // Whether the guest reaches the host's 127.0.0.1, as 10.0.2.2.
};

// A tap interface of the host's.
struct TapNetwork {
  std::string name;  // Of an interface that exists.
};

using MacAddress = std::array<uint8_t, 6>;

// Reads "02:00:00:00:00:01", or the same with hyphens.
absl::StatusOr<MacAddress> ParseMacAddress(std::string_view text);

// A virtio network card.
struct NetworkConfig {
  std::variant<UserNetwork, TapNetwork> backend = {};
  std::optional<MacAddress> mac = {};  // By default, made from the tap's name or the card's number.
  std::string id = {};                 // By default "net0" and so on.
  uint16_t queues = 0;  // Pairs of them, up to 31. By default one for each vCPU, up to 16.
};

// A virtio socket device, whose host side is Unix sockets.
struct VsockConfig {
  // The host connects here and sends "CONNECT <port>\n". The guest's connections to a port of the
  // host go to "<socket>_<port>".
  std::filesystem::path socket;
  uint32_t guest_cid = 3;
};

// A virtio balloon. Here, as everywhere, sizes are in bytes.
struct BalloonConfig {
  uint64_t target = 0;                       // How much the guest is asked to give up.
  bool deflate_on_oom = true;                // Lets it take some back when it runs out.
  bool free_page_reporting = true;           // Takes back what the guest has freed.
  std::chrono::seconds stats_interval = {};  // How often it is asked for statistics; 0 for never.
};

// For `Machine::balloon`.
struct BalloonStatus {
  uint64_t target = 0;
  uint64_t actual = 0;                       // What the guest says that it has given up.
  std::map<uint16_t, uint64_t> guest_stats;  // By their tags in virtio 1.2, 5.5.6.3.
};

// Memory that the guest plugs and unplugs through virtio-mem, beside what it boots with.
struct HotplugConfig {
  uint64_t size = 0;  // The most that can be plugged.
  // The guest plugs blocks, and a slot exists while it has any. With neither size given, both are
  // the smallest power of two from 2 MiB that KVM's limit on slots allows.
  uint64_t block_size = 0;
  uint64_t slot_size = 0;
};

// For `Machine::hotplug`.
struct HotplugStatus {
  uint64_t requested = 0;  // By `Machine::SetHotplug`.
  uint64_t plugged = 0;    // By the guest, so far.
};

}  // namespace kvmcore
