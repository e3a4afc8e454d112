#include "devices/net/card.h"

#include <linux/virtio_ids.h>

#include <chrono>
#include <vector>

#include "base/bits.h"
#include "base/status.h"
#include "devices/metadata/link.h"
#include "devices/net/flows.h"
#include "devices/net/kind.h"

namespace kvmcore::net {
namespace {

constexpr size_t ReceiveQueueOf(size_t pair) { return 2 * pair; }
constexpr size_t TransmitQueueOf(size_t pair) { return 2 * pair + 1; }

constexpr uint64_t kMtu = 1 << 3;
constexpr uint64_t kMac = 1 << 5;
constexpr uint64_t kMergeBuffers = 1 << 15;
constexpr uint64_t kControlQueue = 1 << 17;
constexpr uint64_t kMultiqueue = 1 << 22;

struct ConfigSpace {
  MacAddress mac;
  uint16_t status;
  uint16_t max_pairs;
  uint16_t mtu;
};
constexpr size_t kNumBuffers = 10;  // In the header.

constexpr int kPacketsPerTurn = 256;  // Dropped ones too, or a flood would keep the thread.

// One may be lost, or come before a switch's port is forwarding.
constexpr int kAnnouncements = 5;
constexpr std::chrono::milliseconds kBetweenAnnouncements(150);

class Card final : public BuiltInDevice {
 public:
  Card(std::unique_ptr<Backend> backend, std::unique_ptr<metadata::Link> metadata,
       NetworkConfig config)
      : backend_(std::move(backend)), metadata_(std::move(metadata)), config_(std::move(config)) {}

  VirtioIdentity Identify() const override {
    VirtioIdentity identity = {.name = backend_->name(),
                               .type = VIRTIO_ID_NET,
                               .queues = static_cast<uint16_t>(2 * max_pairs_),
                               .features = kMac | kMergeBuffers | backend_->offloads()};
    if (config_.mtu != 0) identity.features |= kMtu;
    if (max_pairs_ == 1) return identity;
    ++identity.queues;
    identity.features |= kControlQueue | kMultiqueue;
    return identity;
  }

  std::string Config() const override {
    return StringOf(
        ConfigSpace{.mac = mac_, .status = 0, .max_pairs = max_pairs_, .mtu = config_.mtu});
  }
  void Activate(VirtioHost& host) override { backend_->Activate(host.features()); }
  void Reset() override {
    incoming_ = {};
    pairs_in_use_ = 1;
  }

  std::string Save() const override { return StringOf(pairs_in_use_); }
  absl::Status Restore(const std::string& saved) override {
    if (saved.empty()) return absl::OkStatus();  // It is from before there were several.
    if (UsePairs(LoadLittleEndian(std::as_bytes(std::span(saved))))) return absl::OkStatus();
    return DataLoss("{} was saved with more queues than it has", backend_->name());
  }

  void Serve(VirtioHost& host) override {
    backend_->AfterWait();
    AnnounceIfDue();
    const uint16_t pairs = host.features() & kMultiqueue ? max_pairs_ : 1;
    if (host.features() & kControlQueue) ServeControl(host.queue(ReceiveQueueOf(pairs)));
    for (uint16_t i = 0, first = first_pair_; i < pairs; ++i) Transmit(host, (first + i) % pairs);

    if (metadata_) DeliverMetadata(host);
    for (budget_ = kPacketsPerTurn; budget_ > 0; --budget_) {
      if (incoming_.empty()) incoming_ = backend_->Receive();
      if (incoming_.empty() || !receive_limiter_.Admits() || !Deliver(host, incoming_)) break;
      receive_limiter_.Charge(std::exchange(incoming_, {}).size());
    }
  }

  void Watch(Poller& poller) override {
    backend_->Watch(poller, incoming_.empty());
    if (budget_ == 0) poller.WakeWithin({});
    if (announcements_left_ > 0) poller.WakeWithin(kBetweenAnnouncements);
    receive_limiter_.Watch(poller);
    send_limiter_.Watch(poller);
    if (metadata_) metadata_->Watch(poller);
  }

  void OnPlugged(const Surroundings& surroundings) override {
    if (metadata_) metadata_->server().ServeFrom(surroundings.metadata);
  }

  RateLimiter* limiter(Traffic traffic) override {
    if (traffic == Traffic::kReceived) return &receive_limiter_;
    return traffic == Traffic::kSent ? &send_limiter_ : nullptr;
  }

  void Describe(DeviceRecord& record) const override {
    NetworkConfig now = config_;
    now.receive_limit = receive_limiter_.limit();
    now.send_limit = send_limiter_.limit();
    record = Kind().Split(now);
  }

  Counts counts() const override {
    Counts counts = {{"net.rx_count", received_.packets},
                     {"net.rx_packets_count", received_.packets},
                     {"net.rx_bytes_count", received_.bytes},
                     {"net.rx_rate_limiter_throttled", receive_limiter_.times_throttled()},
                     {"net.no_rx_avail_buffer", times_without_room_},
                     {"net.tx_count", sent_.packets},
                     {"net.tx_packets_count", sent_.packets},
                     {"net.tx_bytes_count", sent_.bytes},
                     {"net.tx_rate_limiter_throttled", send_limiter_.times_throttled()}};
    if (metadata_) counts.merge(metadata_->counts());
    return counts;
  }

  void OnArrival() override { announcements_left_ = kAnnouncements; }

 private:
  struct Totals {
    void Add(size_t size) {
      packets += 1;
      bytes += size;
    }

    Count packets;
    Count bytes;  // With their headers.
  };

  void AnnounceIfDue() {
    if (announcements_left_ == 0) return;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_announcement_) return;
    backend_->Announce(mac_);
    --announcements_left_;
    next_announcement_ = now + kBetweenAnnouncements;
  }

  bool UsePairs(uint64_t count) {
    if (count < 1 || count > max_pairs_) return false;
    pairs_in_use_ = count;
    return true;
  }

  // The only command that we have sets how many pairs are in use (5.1.6.5.6).
  void ServeControl(VirtioQueue& queue) {
    constexpr std::array<uint8_t, 2> kSetPairs = {4, 0};
    while (std::optional<VirtioChain> chain = queue.Pop()) {
      struct {
        std::array<uint8_t, 2> name;
        uint16_t pairs;
      } command{};
      chain->Read(0, WritableBytesOf(command));
      const uint8_t error = command.name == kSetPairs && UsePairs(command.pairs) ? 0 : 1;
      const size_t written = chain->Write(0, BytesOf(error));
      queue.Push(*std::move(chain), written);
    }
  }

  void Transmit(VirtioHost& host, uint16_t pair) {
    VirtioQueue& queue = host.queue(TransmitQueueOf(pair));
    while (std::optional<VirtioChain> packet = send_limiter_.Pop(queue)) {
      first_pair_ = pair + 1;
      if (pairs_in_use_ > 1) {
        std::array<std::byte, Flows::kBytesLookedAt> start;
        flows_.NoteSent(std::span(start).first(packet->Read(kHeaderSize, start)), pair);
      }
      const bool is_for_the_card = metadata_ && metadata_->Intercept(*packet, kHeaderSize);
      if (!is_for_the_card) {
        backend_->Send(*packet);
        send_limiter_.Charge(packet->readable_size());
        sent_.Add(packet->readable_size());
      }
      queue.Push(*std::move(packet), 0);
    }
  }

  void DeliverMetadata(VirtioHost& host) {
    for (std::deque<std::string>& frames = metadata_->Outgoing(); !frames.empty();
         frames.pop_front()) {
      std::string packet = std::string(kHeaderSize, '\0') + frames.front();
      if (!Deliver(host, std::as_writable_bytes(std::span(packet)))) return;
    }
  }

  size_t PairFor(std::span<const std::byte> packet) const {
    if (pairs_in_use_ == 1 || packet.size() < kHeaderSize) return 0;
    return flows_.PairFor(packet.subspan(kHeaderSize)) % pairs_in_use_;
  }

  // False if the packet must wait for buffers. One that can never fit is dropped.
  bool Deliver(VirtioHost& host, std::span<std::byte> packet) {
    VirtioQueue& queue = host.queue(ReceiveQueueOf(PairFor(packet)));
    const size_t most = host.features() & kMergeBuffers ? queue.size() : 1;
    uint64_t room = 0;
    while (room < packet.size() && chains_.size() < most) {
      std::optional<VirtioChain> chain = queue.Pop();
      if (!chain) break;
      room += chain->writable_size();
      chains_.push_back(*std::move(chain));
    }
    if (room < packet.size() || packet.size() < kHeaderSize) {
      const bool hopeless = room >= packet.size() || chains_.size() == most;
      for (; !chains_.empty(); chains_.pop_back()) queue.PutBack(std::move(chains_.back()));
      if (!hopeless) times_without_room_ += 1;
      return hopeless;
    }
    StoreLittleEndian(chains_.size(), packet.subspan(kNumBuffers, 2));
    std::span<const std::byte> rest = packet;
    for (VirtioChain& chain : chains_) {
      const size_t written = chain.Write(0, rest);
      rest = rest.subspan(written);
      queue.Push(std::move(chain), written);
    }
    chains_.clear();
    received_.Add(packet.size());
    return true;
  }

  const std::unique_ptr<Backend> backend_;
  const std::unique_ptr<metadata::Link> metadata_;  // Null for none.
  const NetworkConfig config_;
  const MacAddress mac_ = MacOf(config_, 0);
  const uint16_t max_pairs_ = std::max<uint16_t>(config_.queues, 1);
  RateLimiter receive_limiter_{config_.receive_limit};
  RateLimiter send_limiter_{config_.send_limit};
  uint16_t first_pair_ = 0;  // They take turns, or one could use up all of a limit.
  Totals received_;
  Totals sent_;
  Count times_without_room_;
  uint16_t pairs_in_use_ = 1;
  Flows flows_;
  std::span<std::byte> incoming_;
  std::vector<VirtioChain> chains_;  // Empty between calls.
  int budget_ = kPacketsPerTurn;
  int announcements_left_ = 0;
  std::chrono::steady_clock::time_point next_announcement_;
};

}  // namespace

// Snapshots that hold no address depend on these very words.
MacAddress MacOf(const NetworkConfig& config, size_t number) {
  if (config.mac) return *config.mac;
  const auto* tap = std::get_if<TapNetwork>(&config.backend);
  const std::string backend = tap ? "tap " + Quote(tap->name) : "the user network";
  const size_t hash = std::hash<std::string>()(backend + std::to_string(number));
  MacAddress mac = {0x02};
  StoreLittleEndian(hash, WritableBytesOf(mac).subspan(1));
  return mac;
}

absl::StatusOr<std::shared_ptr<BuiltInDevice>> MakeCard(std::unique_ptr<Backend> backend,
                                                        NetworkConfig config) {
  std::unique_ptr<metadata::Link> link;
  if (config.metadata) {
    ASSIGN_OR_RETURN(link, metadata::Link::Create(*config.metadata));
  }
  return std::make_shared<Card>(std::move(backend), std::move(link), std::move(config));
}

absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenCard(const NetworkConfig& config) {
  const MacAddress mac = MacOf(config, 0);
  const bool is_multicast = (mac[0] & 1) != 0;
  if (is_multicast || mac == MacAddress{}) {
    return InvalidArgument("a card's MAC address cannot be zero or multicast (an odd first byte)");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend,
                   std::visit([](const auto& kind) { return Open(kind); }, config.backend));
  return MakeCard(std::move(backend), config);
}

}  // namespace kvmcore::net
