#include "devices/net/kind.h"

#include "base/flat_buffer.h"
#include "card_generated.h"
#include "devices/net/card.h"
#include "devices/net/flag.h"

namespace kvmcore::net {
namespace {

saved::UserT ToSaved(const UserNetwork& network) {
  saved::UserT user;
  user.host_loopback = network.host_loopback;
  for (const PortForward& forward : network.forwards) {
    saved::ForwardT& entry = *user.forwards.emplace_back(std::make_unique<saved::ForwardT>());
    entry.host_port = forward.host_port;
    entry.guest_port = forward.guest_port;
    entry.udp = forward.udp;
    entry.host_address = forward.host_address;
  }
  user.host_loopback_asked = network.host_loopback_asked;
  for (const AllowedPeers& peers : network.allowed) {
    saved::PeersT& entry = *user.allowed.emplace_back(std::make_unique<saved::PeersT>());
    entry.address = peers.address;
    entry.prefix_length = peers.prefix_length;
    entry.port = peers.port;
  }
  return user;
}

UserNetwork FromSaved(const saved::UserT& user) {
  UserNetwork network = {.host_loopback = user.host_loopback,
                         .host_loopback_asked = user.host_loopback_asked};
  for (const std::unique_ptr<saved::ForwardT>& entry : user.forwards) {
    network.forwards.push_back({.host_port = entry->host_port,
                                .guest_port = entry->guest_port,
                                .udp = entry->udp,
                                .host_address = entry->host_address});
  }
  for (const std::unique_ptr<saved::PeersT>& entry : user.allowed) {
    network.allowed.push_back(
        {.address = entry->address, .prefix_length = entry->prefix_length, .port = entry->port});
  }
  return network;
}

std::unique_ptr<saved::MetadataT> ToSaved(const MetadataService& service) {
  auto table = std::make_unique<saved::MetadataT>();
  table->address = service.address;
  table->needs_token = service.needs_token;
  table->ignores_accept = service.ignores_accept;
  return table;
}

MetadataService FromSaved(const saved::MetadataT& table) {
  return {.address = table.address,
          .needs_token = table.needs_token,
          .ignores_accept = table.ignores_accept};
}

class CardKind final : public DeviceKind<NetworkConfig> {
 public:
  std::string_view name() const override { return "net"; }

  absl::Status Complete(NetworkConfig& card, Completion& completion) const override {
    card.mac = MacOf(card, completion.number);
    auto* user = std::get_if<UserNetwork>(&card.backend);
    if (user != nullptr && completion.is_a_sandbox)
      user->host_loopback &= user->host_loopback_asked;
    RETURN_IF_ERROR(CheckRateLimit(card.receive_limit));
    RETURN_IF_ERROR(CheckRateLimit(card.send_limit));
    if (card.mtu != 0 && card.mtu < kMinMtu)
      return InvalidArgument("a card's MTU is at least {}", kMinMtu);
    if (card.queues == 0) card.queues = completion.usual_queues();
    if (card.queues <= kMaxPairs) return absl::OkStatus();
    return InvalidArgument("a network card has at most {} pairs of queues, not {}", kMaxPairs,
                           card.queues);
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const NetworkConfig& card) const override {
    return OpenCard(card);
  }

  void Declare(const NetworkConfig* card, confine::Needs& needs) const override {
    const bool is_any = card == nullptr;
    if (is_any || std::holds_alternative<UserNetwork>(card->backend)) DeclareUserNetwork(needs);
    if (is_any || std::holds_alternative<TapNetwork>(card->backend)) DeclareTap(needs);
  }

  DeviceRecord Split(const NetworkConfig& card) const override {
    saved::ShapeT shape;
    shape.queues = card.queues;
    shape.receive_limit = NumbersOf(card.receive_limit);
    shape.send_limit = NumbersOf(card.send_limit);
    if (card.metadata) shape.metadata = ToSaved(*card.metadata);
    shape.mtu = card.mtu;
    if (card.mac) shape.mac.assign(card.mac->begin(), card.mac->end());
    saved::BindingT binding;
    if (const auto* tap = std::get_if<TapNetwork>(&card.backend)) {
      binding.tap = tap->name;
    } else {
      binding.user = std::make_unique<saved::UserT>(ToSaved(std::get<UserNetwork>(card.backend)));
    }
    return {.id = card.id, .shape = Pack(shape), .binding = Pack(binding)};
  }

  absl::StatusOr<NetworkConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    ASSIGN_OR_RETURN(const auto binding, Unpack<saved::BindingT>(record.binding));
    MacAddress mac;
    if (shape.mac.size() != mac.size()) return DataLoss("a network card has no MAC address");
    std::ranges::copy(shape.mac, mac.begin());
    NetworkConfig card = {.backend = TapNetwork{binding.tap},
                          .mac = mac,
                          .id = record.id,
                          .queues = shape.queues,
                          .mtu = shape.mtu};
    ASSIGN_OR_RETURN(card.receive_limit, RateLimitFrom(shape.receive_limit));
    ASSIGN_OR_RETURN(card.send_limit, RateLimitFrom(shape.send_limit));
    if (shape.metadata) card.metadata = FromSaved(*shape.metadata);
    if (binding.user) card.backend = FromSaved(*binding.user);
    return card;
  }

  void Inherit(const NetworkConfig& saved, NetworkConfig& given) const override {
    if (!given.mac) given.mac = saved.mac;
    if (given.queues == 0) given.queues = saved.queues;
    given.mtu = saved.mtu;
  }

  absl::Status CheckRestore(const NetworkConfig& saved, const NetworkConfig& given) const override {
    if (saved.queues == given.queues) return absl::OkStatus();
    return InvalidArgument("a restore cannot change a network card's queues");
  }

  DeviceFlag flag() const override {
    return {.name = "--net",
            .value_name = "user|tap=NAME",
            .help =
                "A network card. Both kinds take ,mac=ADDRESS ,[rx-|tx-]bandwidth=SIZE and "
                ",[rx-|tx-]ops=N; user takes "
                ",forward=[udp:][ADDRESS:]HOST_PORT:GUEST_PORT, ,allow=CIDR[:PORT] and "
                ",[no-]host-loopback",
            .rebinds = true};
  }

  absl::StatusOr<NetworkConfig> ParseFlag(const std::string& value) const override {
    return ParseNetwork(value);
  }

  absl::Status Rebind(const NetworkConfig& from_flag, NetworkConfig& saved) const override {
    if (from_flag.mac) return InvalidArgument("a restored guest keeps its MAC address");
    saved.backend = from_flag.backend;
    OverrideRateLimit(from_flag.receive_limit, saved.receive_limit);
    OverrideRateLimit(from_flag.send_limit, saved.send_limit);
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<NetworkConfig>& Kind() {
  static const CardKind kind;
  return kind;
}

}  // namespace kvmcore::net
