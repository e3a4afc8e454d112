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
  return user;
}

UserNetwork FromSaved(const saved::UserT& user) {
  UserNetwork network = {.host_loopback = user.host_loopback};
  for (const std::unique_ptr<saved::ForwardT>& entry : user.forwards) {
    network.forwards.push_back({.host_port = entry->host_port,
                                .guest_port = entry->guest_port,
                                .udp = entry->udp,
                                .host_address = entry->host_address});
  }
  return network;
}

class CardKind final : public DeviceKind<NetworkConfig> {
 public:
  std::string_view name() const override { return "net"; }

  absl::Status Complete(NetworkConfig& card, Completion& completion) const override {
    card.mac = MacOf(card, completion.number);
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
    NetworkConfig card = {
        .backend = TapNetwork{binding.tap}, .mac = mac, .id = record.id, .queues = shape.queues};
    if (binding.user) card.backend = FromSaved(*binding.user);
    return card;
  }

  void Inherit(const NetworkConfig& saved, NetworkConfig& given) const override {
    if (!given.mac) given.mac = saved.mac;
    if (given.queues == 0) given.queues = saved.queues;
  }

  absl::Status CheckRestore(const NetworkConfig& saved, const NetworkConfig& given) const override {
    if (saved.queues == given.queues) return absl::OkStatus();
    return InvalidArgument("a restore cannot change a network card's queues");
  }

  DeviceFlag flag() const override {
    return {.name = "--net",
            .value_name = "user|tap=NAME",
            .help =
                "A network card. Both kinds take ,mac=ADDRESS; user takes "
                ",forward=[udp:][ADDRESS:]HOST_PORT:GUEST_PORT and ,no-host-loopback",
            .rebinds = true};
  }

  absl::StatusOr<NetworkConfig> ParseFlag(const std::string& value) const override {
    return ParseNetwork(value);
  }

  absl::Status Rebind(const NetworkConfig& from_flag, NetworkConfig& saved) const override {
    if (from_flag.mac) return InvalidArgument("a restored guest keeps its MAC address");
    saved.backend = from_flag.backend;
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<NetworkConfig>& Kind() {
  static const CardKind kind;
  return kind;
}

}  // namespace kvmcore::net
