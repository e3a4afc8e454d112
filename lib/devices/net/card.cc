#include "devices/net/card.h"

#include <linux/virtio_ids.h>

#include <vector>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore::net {
namespace {

constexpr size_t kReceive = 0;
constexpr size_t kTransmit = 1;

constexpr uint64_t kMac = 1 << 5;
constexpr uint64_t kMergeBuffers = 1 << 15;
constexpr size_t kNumBuffers = 10;  // In the header.

constexpr int kPacketsPerTurn = 256;  // Dropped ones too, or a flood would keep the thread.

class Card final : public BuiltInDevice {
 public:
  Card(std::unique_ptr<Backend> backend, const MacAddress& mac)
      : backend_(std::move(backend)), mac_(mac) {}

  VirtioIdentity Identify() const override {
    return {.name = backend_->name(),
            .type = VIRTIO_ID_NET,
            .queues = 2,
            .features = kMac | kMergeBuffers | backend_->offloads()};
  }
  std::string Config() const override { return StringOf(mac_); }
  void Activate(VirtioHost& host) override { backend_->Activate(host.features()); }
  void Reset() override { incoming_ = {}; }

  void Serve(VirtioHost& host) override {
    backend_->AfterWait();
    while (std::optional<VirtioChain> packet = host.queue(kTransmit).Pop()) {
      backend_->Send(*packet);
      host.queue(kTransmit).Push(*std::move(packet), 0);
    }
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
  // False if the packet must wait for buffers. One that can never fit is dropped.
  bool Deliver(VirtioHost& host) {
    VirtioQueue& queue = host.queue(kReceive);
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

std::shared_ptr<BuiltInDevice> MakeCard(std::unique_ptr<Backend> backend, const MacAddress& mac) {
  return std::make_shared<Card>(std::move(backend), mac);
}

absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenCard(const NetworkConfig& config) {
  const MacAddress mac = MacOf(config, 0);
  const bool is_multicast = (mac[0] & 1) != 0;
  if (is_multicast || mac == MacAddress{}) {
    return InvalidArgument("a card's MAC address cannot be zero or multicast (an odd first byte)");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend,
                   std::visit([](const auto& kind) { return Open(kind); }, config.backend));
  return MakeCard(std::move(backend), mac);
}

}  // namespace kvmcore::net
