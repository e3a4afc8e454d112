#include "devices/net/card.h"

#include <linux/virtio_ids.h>

#include <vector>

#include "base/bits.h"
#include "base/status.h"
#include "devices/net/flows.h"

namespace kvmcore::net {
namespace {

constexpr size_t ReceiveQueueOf(size_t pair) { return 2 * pair; }
constexpr size_t TransmitQueueOf(size_t pair) { return 2 * pair + 1; }

constexpr uint64_t kMac = 1 << 5;
constexpr uint64_t kMergeBuffers = 1 << 15;
constexpr uint64_t kControlQueue = 1 << 17;
constexpr uint64_t kMultiqueue = 1 << 22;

struct ConfigSpace {
  MacAddress mac;
  uint16_t status;
  uint16_t max_pairs;
};
constexpr size_t kNumBuffers = 10;  // In the header.

constexpr int kPacketsPerTurn = 256;  // Dropped ones too, or a flood would keep the thread.

class Card final : public BuiltInDevice {
 public:
  Card(std::unique_ptr<Backend> backend, const MacAddress& mac, uint16_t pairs)
      : backend_(std::move(backend)), mac_(mac), max_pairs_(pairs) {}

  VirtioIdentity Identify() const override {
    VirtioIdentity identity = {.name = backend_->name(),
                               .type = VIRTIO_ID_NET,
                               .queues = static_cast<uint16_t>(2 * max_pairs_),
                               .features = kMac | kMergeBuffers | backend_->offloads()};
    if (max_pairs_ == 1) return identity;
    ++identity.queues;
    identity.features |= kControlQueue | kMultiqueue;
    return identity;
  }

  std::string Config() const override {
    return StringOf(ConfigSpace{.mac = mac_, .status = 0, .max_pairs = max_pairs_});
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
    const uint16_t pairs = host.features() & kMultiqueue ? max_pairs_ : 1;
    if (host.features() & kControlQueue) ServeControl(host.queue(ReceiveQueueOf(pairs)));
    for (uint16_t pair = 0; pair < pairs; ++pair) Transmit(host.queue(TransmitQueueOf(pair)), pair);

    for (budget_ = kPacketsPerTurn; budget_ > 0; --budget_) {
      if (incoming_.empty()) incoming_ = backend_->Receive();
      if (incoming_.empty() || !Deliver(host)) break;
      incoming_ = {};
    }
  }

  void Watch(Poller& poller) override {
    backend_->Watch(poller, incoming_.empty());
    if (budget_ == 0) poller.WakeWithin({});
  }

 private:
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

  void Transmit(VirtioQueue& queue, uint16_t pair) {
    while (std::optional<VirtioChain> packet = queue.Pop()) {
      if (pairs_in_use_ > 1) {
        std::array<std::byte, Flows::kBytesLookedAt> start;
        flows_.NoteSent(std::span(start).first(packet->Read(kHeaderSize, start)), pair);
      }
      backend_->Send(*packet);
      queue.Push(*std::move(packet), 0);
    }
  }

  size_t PairForIncoming() const {
    if (pairs_in_use_ == 1 || incoming_.size() < kHeaderSize) return 0;
    return flows_.PairFor(incoming_.subspan(kHeaderSize)) % pairs_in_use_;
  }

  // False if the packet must wait for buffers. One that can never fit is dropped.
  bool Deliver(VirtioHost& host) {
    VirtioQueue& queue = host.queue(ReceiveQueueOf(PairForIncoming()));
    const size_t most = host.features() & kMergeBuffers ? queue.size() : 1;
    uint64_t room = 0;
    while (room < incoming_.size() && chains_.size() < most) {
      std::optional<VirtioChain> chain = queue.Pop();
      if (!chain) break;
      room += chain->writable_size();
      chains_.push_back(*std::move(chain));
    }
    if (room < incoming_.size() || incoming_.size() < kHeaderSize) {
      const bool hopeless = room >= incoming_.size() || chains_.size() == most;
      for (; !chains_.empty(); chains_.pop_back()) queue.PutBack(std::move(chains_.back()));
      return hopeless;
    }
    StoreLittleEndian(chains_.size(), incoming_.subspan(kNumBuffers, 2));
    std::span<const std::byte> rest = incoming_;
    for (VirtioChain& chain : chains_) {
      const size_t written = chain.Write(0, rest);
      rest = rest.subspan(written);
      queue.Push(std::move(chain), written);
    }
    chains_.clear();
    return true;
  }

  const std::unique_ptr<Backend> backend_;
  const MacAddress mac_;
  const uint16_t max_pairs_;
  uint16_t pairs_in_use_ = 1;
  Flows flows_;
  std::span<std::byte> incoming_;
  std::vector<VirtioChain> chains_;  // Empty between calls.
  int budget_ = kPacketsPerTurn;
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

std::shared_ptr<BuiltInDevice> MakeCard(std::unique_ptr<Backend> backend, const MacAddress& mac,
                                        uint16_t pairs) {
  return std::make_shared<Card>(std::move(backend), mac, pairs);
}

absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenCard(const NetworkConfig& config) {
  const MacAddress mac = MacOf(config, 0);
  const bool is_multicast = (mac[0] & 1) != 0;
  if (is_multicast || mac == MacAddress{}) {
    return InvalidArgument("a card's MAC address cannot be zero or multicast (an odd first byte)");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend,
                   std::visit([](const auto& kind) { return Open(kind); }, config.backend));
  return MakeCard(std::move(backend), mac, std::max<uint16_t>(config.queues, 1));
}

}  // namespace kvmcore::net
