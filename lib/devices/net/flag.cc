#include "devices/net/flag.h"

#include <arpa/inet.h>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "devices/rate_limiter.h"

namespace kvmcore::net {
namespace {

using Words = std::vector<std::string>;

absl::Status Expected(const std::string& form, const std::string& text) {
  return InvalidArgument("expected {}, not '{}'", form, text);
}

bool ParsePort(const std::string& text, uint16_t& port) {
  uint32_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < 1 || number > UINT16_MAX) return false;
  port = number;
  return true;
}

absl::StatusOr<PortForward> ParseForward(const std::string& text) {
  Words words = absl::StrSplit(absl::AsciiStrToLower(text), ':');
  PortForward forward;
  forward.udp = words[0] == "udp";
  if (forward.udp || words[0] == "tcp") words.erase(words.begin());
  const bool has_address = words.size() == 3;
  if (has_address) {
    if (!words[0].empty() && words[0] != "localhost") forward.host_address = words[0];
    words.erase(words.begin());
  }
  if (words.size() == 2 && ParsePort(words[0], forward.host_port) &&
      ParsePort(words[1], forward.guest_port)) {
    return forward;
  }
  return Expected("forward=[udp:][ADDRESS:]HOST_PORT:GUEST_PORT, with ports from 1 to 65535", text);
}

absl::StatusOr<AllowedPeers> ParseAllowed(const std::string& text) {
  const Words with_port = absl::StrSplit(text, ':');
  const Words with_prefix = absl::StrSplit(with_port[0], '/');
  AllowedPeers peers = {.address = with_prefix[0]};
  in_addr ignored{};
  uint32_t prefix = peers.prefix_length;
  const bool has_a_network =
      inet_pton(AF_INET, peers.address.c_str(), &ignored) == 1 &&
      (with_prefix.size() == 1 ||
       (with_prefix.size() == 2 && absl::SimpleAtoi(with_prefix[1], &prefix)));
  const bool has_a_port =
      with_port.size() == 1 || (with_port.size() == 2 && ParsePort(with_port[1], peers.port));
  if (!has_a_network || !has_a_port || prefix > 32)
    return Expected("allow=IPV4_ADDRESS[/PREFIX][:PORT]", text);
  peers.prefix_length = prefix;
  return peers;
}

// Without "rx-" or "tx-", it holds for each direction. False if it is no limit.
absl::StatusOr<bool> ApplyCardsRateOption(const std::string& key, const std::string& value,
                                          NetworkConfig& card) {
  if (key.starts_with("rx-")) return ApplyRateOption(key.substr(3), value, card.receive_limit);
  if (key.starts_with("tx-")) return ApplyRateOption(key.substr(3), value, card.send_limit);
  RETURN_IF_ERROR(ApplyRateOption(key, value, card.receive_limit).status());
  return ApplyRateOption(key, value, card.send_limit);
}

absl::Status ApplyOption(const std::string& option, NetworkConfig& card) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(option, absl::MaxSplits('=', 1));
  const std::string key = absl::AsciiStrToLower(parts.first);
  const std::string& value = parts.second;
  if (key == "mac") {
    ASSIGN_OR_RETURN(card.mac, ParseMacAddress(value));
    return absl::OkStatus();
  }

  ASSIGN_OR_RETURN(const bool is_a_limit, ApplyCardsRateOption(key, value, card));
  if (is_a_limit) return absl::OkStatus();

  auto* user = std::get_if<UserNetwork>(&card.backend);
  if (user == nullptr) return Expected("mac=, bandwidth= or ops=", option);
  if (key == "forward") {
    ASSIGN_OR_RETURN(const PortForward forward, ParseForward(value));
    user->forwards.push_back(forward);
  } else if (key == "allow") {
    ASSIGN_OR_RETURN(user->allowed.emplace_back(), ParseAllowed(value));
  } else if (option == "host-loopback" || option == "no-host-loopback") {
    user->host_loopback = option == "host-loopback";
    user->host_loopback_asked = user->host_loopback;
  } else {
    return Expected("allow=, bandwidth=, ops=, host-loopback, forward=, mac= or no-host-loopback",
                    option);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NetworkConfig> ParseNetwork(const std::string& text) {
  constexpr std::string_view kTap = "tap=";
  Words words = absl::StrSplit(text, ',');
  for (std::string& word : words) absl::StripAsciiWhitespace(&word);
  NetworkConfig card;
  const std::string backend = absl::AsciiStrToLower(words[0]);
  if (backend.starts_with(kTap) && backend != kTap) {
    card.backend = TapNetwork{words[0].substr(kTap.size())};
  } else if (backend != "user") {
    return Expected("user or tap=NAME", words[0]);
  }
  for (size_t i = 1; i < words.size(); ++i) RETURN_IF_ERROR(ApplyOption(words[i], card));
  return card;
}

}  // namespace kvmcore::net
