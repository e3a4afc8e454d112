#include <netinet/ether.h>

#include <algorithm>

#include "base/status.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

absl::StatusOr<MacAddress> ParseMacAddress(std::string_view text) {
  std::string with_colons(text);
  std::ranges::replace(with_colons, '-', ':');
  ether_addr address{};
  if (text.size() == 17 && ether_aton_r(with_colons.c_str(), &address) != nullptr)
    return std::to_array(address.ether_addr_octet);
  return InvalidArgument("expected a MAC address such as 02:00:00:00:00:01, not {}",
                         Quote(text.substr(0, 64)));
}

}  // namespace kvmcore
