#include "network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <bit>

#include "system.h"

namespace agent {
namespace {

constexpr auto kCard = "eth0";

sockaddr AddressOf(const char* text) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  inet_pton(AF_INET, text, &address.sin_addr);
  return std::bit_cast<sockaddr>(address);
}

void Configure(uint64_t request, void* argument) {
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  Check(ioctl(any.get(), request, argument), "cannot set up the network");
}

ifreq RequestFor(std::string_view interface) {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
  return request;
}

}  // namespace

void BringUp(const char* interface) {
  ifreq request = RequestFor(interface);
  Configure(SIOCGIFFLAGS, &request);
  request.ifr_flags |= IFF_UP;
  Configure(SIOCSIFFLAGS, &request);
}

void JoinUserNetwork() {
  ifreq request = RequestFor(kCard);
  request.ifr_addr = AddressOf("10.0.2.15");
  Configure(SIOCSIFADDR, &request);
  request.ifr_netmask = AddressOf("255.255.255.0");
  Configure(SIOCSIFNETMASK, &request);

  rtentry route{};
  route.rt_dst = AddressOf("0.0.0.0");
  route.rt_genmask = AddressOf("0.0.0.0");
  route.rt_gateway = AddressOf("10.0.2.2");
  route.rt_flags = RTF_UP | RTF_GATEWAY;
  Configure(SIOCADDRT, &route);
  ReplaceFile("/etc/resolv.conf", "nameserver 10.0.2.3\n");
}

// A virtio card takes a new one while it is up, and so keeps its routes.
void SetMacAddress(const std::string& digits) {
  constexpr size_t kBytes = 6;
  ifreq request = RequestFor(kCard);
  request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
  for (size_t i = 0; i < kBytes; ++i) {
    request.ifr_hwaddr.sa_data[i] =
        static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  }
  Configure(SIOCSIFHWADDR, &request);
}

}  // namespace agent
