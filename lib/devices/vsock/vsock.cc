#include "devices/vsock/vsock.h"

#include <deque>
#include <map>

#include "base/bits.h"
#include "base/status.h"
#include "devices/vsock/connection.h"
#include "devices/vsock/host_door.h"
#include "devices/vsock/transport_reset.h"

namespace kvmcore::vsock {
namespace {

constexpr size_t kReceive = 0;
constexpr size_t kTransmit = 1;
constexpr size_t kEvents = 2;

constexpr uint64_t kHostCid = 2;
constexpr uint32_t kFirstHostPort = 1 << 30;  // For the host's calls.
constexpr size_t kMaxRefusals = 256;          // Waiting for buffers. The guest then waits too.

struct Ports {
  uint32_t host;
  uint32_t guest;

  auto operator<=>(const Ports&) const = default;
};

struct SavedVsock {
  // A restored guest may still hold the ports of earlier calls, so the count goes on. The default
  // is for a snapshot that has none, and is far beyond what any had reached.
  uint32_t calls = kFirstHostPort / 2;
  uint32_t awaited_buffers = 0;
};

class Vsock final : public Device {
 public:
  Vsock(VsockConfig config, std::unique_ptr<UnixListener> listener)
      : config_(std::move(config)),
        door_(std::move(listener), std::bind_front(&Vsock::Call, this)) {}

  VirtioIdentity Identify() const override { return {"the vsock device", VIRTIO_ID_VSOCK, 3}; }
  std::string Config() const override { return StringOf(uint64_t{config_.guest_cid}); }

  void Serve(VirtioHost& host) override {
    if (!reset_.Advance(host.queue(kEvents))) return;
    for (bool progress = true; progress;) {
      progress = TakeFromGuest(host);
      progress |= GiveToGuest(host);
    }
    std::erase_if(connections_, [](const auto& entry) { return entry.second.finished(); });
  }

  void Watch(Poller& poller) override {
    for (auto& [ports, connection] : connections_) connection.Watch(poller);
    door_.Watch(poller, kMaxConnections - connections_.size());
  }

  absl::Status Dial(Fd socket, uint32_t guest_port) override {
    if (connections_.size() + door_.callers() >= kMaxConnections) {
      return ResourceExhausted("the guest has {} vsock connections already", kMaxConnections);
    }
    Call(std::move(socket), guest_port);
    return absl::OkStatus();
  }

  void Reset() override {
    connections_.clear();
    refusals_.clear();
    reset_ = {};
  }

  Counts counts() const override {
    return {{"vsock.tx_packets_count", packets_sent_},
            {"vsock.tx_bytes_count", bytes_sent_},
            {"vsock.rx_packets_count", packets_received_},
            {"vsock.rx_bytes_count", bytes_received_}};
  }

  std::string Save() const override {
    return StringOf(SavedVsock{.calls = calls_, .awaited_buffers = reset_.awaited_buffers()});
  }

  // The host's sockets cannot be saved.
  absl::Status Restore(const std::string& bytes) override {
    SavedVsock saved;
    if (!bytes.empty() && bytes.size() != sizeof(saved)) {
      return InvalidArgument("the vsock device's state is damaged");
    }
    std::ranges::copy(std::as_bytes(std::span(bytes)), WritableBytesOf(saved).begin());
    calls_ = saved.calls;
    reset_.Begin(saved.awaited_buffers);
    return absl::OkStatus();
  }

 private:
  void Call(Fd socket, uint32_t guest_port) {
    Ports ports = {0, guest_port};
    do {
      ports.host = kFirstHostPort + calls_++ % kFirstHostPort;
    } while (connections_.contains(ports));
    connections_.try_emplace(ports, std::move(socket), fmt::format("OK {}\n", ports.host));
  }

  bool TakeFromGuest(VirtioHost& host) {
    bool progress = false;
    while (refusals_.size() < kMaxRefusals) {
      std::optional<VirtioChain> packet = host.queue(kTransmit).Pop();
      if (!packet) break;
      Header header{};
      packet->Read(0, WritableBytesOf(header));
      if (packet->readable_size() < sizeof(header) + header.len) {
        host.Fail(InvalidArgument("a packet is shorter than its header says"));
      } else if (header.src_cid == config_.guest_cid && header.dst_cid == kHostCid) {
        Route(header, *packet);
        packets_sent_ += 1;
        bytes_sent_ += header.len;
      }
      host.queue(kTransmit).Push(*std::move(packet), 0);
      progress = true;
    }
    return progress;
  }

  void Route(const Header& header, const VirtioChain& packet) {
    const Ports ports = {header.dst_port, header.src_port};
    const bool stream = header.type == VIRTIO_VSOCK_TYPE_STREAM;
    auto found = connections_.find(ports);
    if (found != connections_.end() && found->second.finished()) {
      connections_.erase(std::exchange(found, connections_.end()));
    }
    if (stream && found != connections_.end()) {
      found->second.FromGuest(header, packet);
      return;
    }
    if (stream && header.op == VIRTIO_VSOCK_OP_REQUEST && !config_.socket.empty() &&
        connections_.size() + door_.callers() < kMaxConnections) {
      absl::StatusOr<Fd> socket =
          ConnectTo(fmt::format("{}_{}", config_.socket.native(), ports.host));
      if (socket.ok()) {
        connections_.try_emplace(ports, *std::move(socket), header);
        return;
      }
    }
    if (header.op != VIRTIO_VSOCK_OP_RST) refusals_.push_back(ports);
  }

  // One packet from each connection that has one, beginning after the last that was served.
  bool GiveToGuest(VirtioHost& host) {
    bool progress = false;
    for (; !refusals_.empty(); refusals_.pop_front(), progress = true) {
      std::optional<VirtioChain> packet = PopRoom(host);
      if (!packet) return progress;
      Header reset{};
      reset.op = VIRTIO_VSOCK_OP_RST;
      Send(host, *std::move(packet), refusals_.front(), reset);
    }
    auto next = connections_.upper_bound(last_served_);
    for (size_t left = connections_.size(); left > 0; --left, ++next) {
      if (next == connections_.end()) next = connections_.begin();
      auto& [ports, connection] = *next;
      if (!connection.HasForGuest()) continue;
      std::optional<VirtioChain> packet = PopRoom(host);
      if (!packet) break;
      last_served_ = ports;
      if (const std::optional<Header> header = connection.ToGuest(*packet)) {
        Send(host, *std::move(packet), ports, *header);
        progress = true;
      } else {
        host.queue(kReceive).PutBack(*std::move(packet));
      }
    }
    return progress;
  }

  static std::optional<VirtioChain> PopRoom(VirtioHost& host) {
    std::optional<VirtioChain> packet = host.queue(kReceive).Pop();
    if (!packet || packet->writable_size() > sizeof(Header)) return packet;
    host.Fail(InvalidArgument("a receive buffer has no room for data"));
    return std::nullopt;
  }

  void Send(VirtioHost& host, VirtioChain packet, Ports ports, Header header) {
    header.src_cid = kHostCid;
    header.dst_cid = config_.guest_cid;
    header.src_port = ports.host;
    header.dst_port = ports.guest;
    header.type = VIRTIO_VSOCK_TYPE_STREAM;
    packet.Write(0, BytesOf(header));
    host.queue(kReceive).Push(std::move(packet), sizeof(header) + header.len);
    packets_received_ += 1;
    bytes_received_ += header.len;
  }

  const VsockConfig config_;
  HostDoor door_;
  std::map<Ports, Connection> connections_;
  std::deque<Ports> refusals_;
  Ports last_served_ = {};
  uint32_t calls_ = 0;
  TransportReset reset_;
  // By the guest.
  Count packets_sent_;
  Count bytes_sent_;
  Count packets_received_;
  Count bytes_received_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const VsockConfig& config) {
  if (config.guest_cid <= kHostCid || config.guest_cid == UINT32_MAX) {
    return InvalidArgument("a guest's CID is from 3 to {}, not {}", UINT32_MAX - 1,
                           config.guest_cid);
  }
  if (config.has_agent && config.socket.empty()) return std::make_shared<Vsock>(config, nullptr);
  constexpr size_t kLongest = kMaxSocketPath - std::string_view("_4294967295").size();
  if (config.socket.empty() || config.socket.native().size() > kLongest) {
    return InvalidArgument("a vsock socket's path has 1 to {} bytes, and {} does not", kLongest,
                           Quote(config.socket.native()));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<UnixListener> listener, UnixListener::Create(config.socket));
  return std::make_shared<Vsock>(config, std::move(listener));
}

}  // namespace kvmcore::vsock
