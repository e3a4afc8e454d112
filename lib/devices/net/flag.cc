#include "devices/net/flag.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/status.h"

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

absl::Status ApplyOption(const std::string& option, NetworkConfig& card) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(option, absl::MaxSplits('=', 1));
  const std::string key = absl::AsciiStrToLower(parts.first);
  const std::string& value = parts.second;
  if (key == "mac") {
    ASSIGN_OR_RETURN(card.mac, ParseMacAddress(value));
    return absl::OkStatus();
  }

  auto* user = std::get_if<UserNetwork>(&card.backend);
  if (user == nullptr) return Expected("mac=", option);
  if (key == "forward") {
    ASSIGN_OR_RETURN(const PortForward forward, ParseForward(value));
    user->forwards.push_back(forward);
  } else if (option == "no-host-loopback") {
    user->host_loopback = false;
  } else {
    return Expected("forward=, mac= or no-host-loopback", option);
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
