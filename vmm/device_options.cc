#include "device_options.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace vmm {
namespace {

using Words = std::vector<std::string>;

absl::Status Expected(const std::string& form, const std::string& text) {
  return absl::InvalidArgumentError("expected " + form + ", not '" + text + "'");
}

bool ParsePort(const std::string& text, uint16_t& port) {
  uint32_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < 1 || number > UINT16_MAX) return false;
  port = number;
  return true;
}

absl::Status AddForward(const std::string& text, kvmcore::UserNetwork& network) {
  Words words = absl::StrSplit(absl::AsciiStrToLower(text), ':');
  kvmcore::PortForward& forward = network.forwards.emplace_back();
  forward.udp = words[0] == "udp";
  if (forward.udp || words[0] == "tcp") words.erase(words.begin());
  if (words.size() == 3) {
    if (!words[0].empty() && words[0] != "localhost") forward.host_address = words[0];
    words.erase(words.begin());
  }
  if (words.size() == 2 && ParsePort(words[0], forward.host_port) &&
      ParsePort(words[1], forward.guest_port)) {
    return absl::OkStatus();
  }
  return Expected("forward=[udp:][ADDRESS:]HOST_PORT:GUEST_PORT, with ports from 1 to 65535", text);
}

absl::Status SetMac(const std::string& text, kvmcore::NetworkConfig& config) {
  const absl::StatusOr<kvmcore::MacAddress> mac = kvmcore::ParseMacAddress(text);
  if (mac.ok()) config.mac = *mac;
  return mac.status();
}

absl::Status Apply(const std::string& option, kvmcore::NetworkConfig& config) {
  const std::pair<std::string, std::string> pair = absl::StrSplit(option, absl::MaxSplits('=', 1));
  const std::string key = absl::AsciiStrToLower(pair.first);
  if (key == "mac") return SetMac(pair.second, config);
  auto* user = std::get_if<kvmcore::UserNetwork>(&config.backend);
  if (user == nullptr) return Expected("mac=", option);
  if (key == "forward") return AddForward(pair.second, *user);
  if (option != "no-host-loopback") return Expected("forward=, mac= or no-host-loopback", option);
  user->host_loopback = false;
  return absl::OkStatus();
}

}  // namespace

// A file's name can have commas of its own, so only these two endings are taken from it.
absl::StatusOr<kvmcore::DiskConfig> ParseDisk(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  const bool read_only = lower.ends_with(",ro");
  const std::string path =
      text.substr(0, text.size() - (read_only || lower.ends_with(",rw") ? 3 : 0));
  if (path.empty()) return absl::InvalidArgumentError("the file name is empty");
  if (std::error_code ignored; std::filesystem::file_size(path, ignored) == 0) {
    return absl::InvalidArgumentError(path + " is empty; give it a size with truncate -s");
  }
  return kvmcore::DiskConfig{path, read_only};
}

absl::StatusOr<kvmcore::NetworkConfig> ParseNetwork(const std::string& text) {
  Words words = absl::StrSplit(text, ',');
  for (std::string& word : words) absl::StripAsciiWhitespace(&word);
  kvmcore::NetworkConfig config;
  const std::string kind = absl::AsciiStrToLower(words[0]);
  if (kind.starts_with("tap=") && kind != "tap=") {
    config.backend = kvmcore::TapNetwork{words[0].substr(4)};
  } else if (kind != "user") {
    return Expected("user or tap=NAME", words[0]);
  }
  for (size_t i = 1; i < words.size(); ++i) {
    if (absl::Status status = Apply(words[i], config); !status.ok()) return status;
  }
  return config;
}

}  // namespace vmm
