// The devices that kvmcore has. Plain data.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/devices/block_store.h"

namespace kvmcore {

// How the guest reaches virtio devices.
enum class Transport : uint8_t { kPci, kMmio };

// It holds up to `size` tokens, and gains that many in each `refill_time`. Either zero turns it
// off.
struct TokenBucket {
  uint64_t size = 0;
  std::chrono::milliseconds refill_time = {};
  uint64_t one_time_burst = 0;  // Spent first, and given again only when the machine is restored.

  bool operator==(const TokenBucket&) const = default;
};

// A request waits while either bucket is empty. By default there is no limit.
struct RateLimit {
  TokenBucket bytes = {};
  TokenBucket requests = {};

  bool operator==(const RateLimit&) const = default;
};

// For `Machine::SetRateLimit`.
enum class Traffic : uint8_t { kDisk, kReceived, kSent, kEntropy, kPmem };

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
  RateLimit rate_limit = {};
  // In the place of a raw image at `path`. Give it again for a restore or an arrival.
  std::shared_ptr<BlockStore> store = {};
};

// A file that the guest maps as persistent memory, through virtio-pmem. It is in no snapshot, and
// counts against no memory limit. A guest that can write to one cannot be forked or moved.
struct PmemConfig {
  std::filesystem::path path;
  bool read_only = false;
  std::string id = {};        // By default "pmem0" and so on.
  RateLimit rate_limit = {};  // Of flushes, each of which costs the whole size.
  uint64_t size = 0;          // It is filled in from the file.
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
  // What only its kind counts, under Firecracker's names, as in "block.read_bytes".
  std::map<std::string, uint64_t> counts = {};
};

// Listens on the host, for the guest on a `UserNetwork`.
struct PortForward {
  uint16_t host_port = 0;
  uint16_t guest_port = 0;
  bool udp = false;
  std::string host_address = "127.0.0.1";  // IPv4.
};

// For `UserNetwork::allowed`.
struct AllowedPeers {
  std::string address;  // IPv4.
  uint8_t prefix_length = 32;
  uint16_t port = 0;  // Of TCP and UDP. Zero for any, and for ping too.
};

// A private IPv4 network behind this process's own sockets, which needs no privileges.
struct UserNetwork {
  std::vector<PortForward> forwards = {};
  bool host_loopback = true;  // Whether the guest reaches the host's 127.0.0.1, as 10.0.2.2.
  // If there are any, the guest reaches only these and DNS.
  std::vector<AllowedPeers> allowed = {};
  // A sandbox, or a guest with such a list, has `host_loopback` only if this is set too.
  bool host_loopback_asked = false;
};

// A tap interface of the host's.
struct TapNetwork {
  std::string name;  // Of an interface that exists.
};

using MacAddress = std::array<uint8_t, 6>;

// Reads "02:00:00:00:00:01", or the same with hyphens.
absl::StatusOr<MacAddress> ParseMacAddress(std::string_view text);

// An HTTP server inside a card, from which the guest reads `MachineConfig::metadata`.
struct MetadataService {
  std::string address = "169.254.169.254";  // Link-local IPv4.
  bool needs_token = true;                  // As version 2 of EC2's service does.
  bool ignores_accept = false;              // Never answers in JSON, as EC2's does not.
};

// A virtio network card.
struct NetworkConfig {
  std::variant<UserNetwork, TapNetwork> backend = {};
  std::optional<MacAddress> mac = {};  // By default, made from the tap's name or the card's number.
  std::string id = {};                 // By default "net0" and so on.
  uint16_t queues = 0;  // Pairs of them, up to 31. By default one for each vCPU, up to 16.
  RateLimit receive_limit = {};
  RateLimit send_limit = {};
  std::optional<MetadataService> metadata = {};
  uint16_t mtu = 0;  // That the guest is told of, from 68. Zero for none.
};

// A virtio socket device, whose host side is Unix sockets.
struct VsockConfig {
  // The host connects here and sends "CONNECT <port>\n". The guest's connections to a port of the
  // host go to "<socket>_<port>".
  std::filesystem::path socket;
  uint32_t guest_cid = 3;
  // The guest is a `Sandbox`'s. Its socket may then be empty, as `Machine::ConnectVsock` needs
  // none.
  bool has_agent = false;
};

// A virtio balloon. Here, as everywhere, sizes are in bytes.
struct BalloonConfig {
  uint64_t target = 0;                       // How much the guest is asked to give up.
  bool deflate_on_oom = true;                // Lets it take some back when it runs out.
  bool free_page_reporting = true;           // Takes back what the guest has freed.
  std::chrono::seconds stats_interval = {};  // How often it is asked for statistics; 0 for never.
  bool free_page_hinting = false;            // For `Machine::SetFreePageHinting`.
};

// For `Machine::SetFreePageHinting`.
enum class Hinting : uint8_t {
  kOnce,          // The guest gets its pages back as soon as it has named them all.
  kUntilStopped,  // It keeps them aside until then.
  kStop,
};

// For `Machine::balloon`.
struct BalloonStatus {
  uint64_t target = 0;
  uint64_t actual = 0;                       // What the guest says that it has given up.
  std::map<uint16_t, uint64_t> guest_stats;  // By their tags in virtio 1.2, 5.5.6.3.
  // The latest hinting command of each side. The host's is 1 once a run has ended.
  uint32_t hosts_hint_command = 0;
  std::optional<uint32_t> guests_hint_command = {};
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
