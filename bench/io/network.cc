// Frames through a card and its tap, against a program that uses the tap itself. The tap is in a
// network namespace of its own, and the frames are of a type that the host drops.
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "devices/net/card.h"
#include "harness/cores.h"
#include "io/parts.h"
#include "support/network_namespace.h"
#include "support/sockets.h"
#include "support/virtio_driver.h"

namespace kvmcore::bench::io {
namespace {

constexpr size_t kReceiveQueue = 0;
constexpr size_t kTransmitQueue = 1;
constexpr int kFramesInFlight = 64;
constexpr size_t kEthernetFrame = 1514;

std::string Frame(size_t size) {
  constexpr std::string_view kExperimentalType = "\x88\xb5";
  return std::string(size, '\2').replace(12, 2, kExperimentalType);
}
std::string WithVirtioHeader(const std::string& frame) {
  return std::string(net::kHeaderSize, '\0') + frame;
}

Fd OpenTap() {
  Fd tap(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  ifreq request = {.ifr_ifrn = {"tap0"}, .ifr_ifru = {}};
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  const int header_size = net::kHeaderSize;
  MustSucceed(ioctl(tap.get(), TUNSETIFF, &request), "TUNSETIFF");
  MustSucceed(ioctl(tap.get(), TUNSETVNETHDRSZ, &header_size), "TUNSETVNETHDRSZ");
  return tap;
}

// What is sent on it comes out of the tap.
Fd OpenHostSide() {
  Fd host(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  sockaddr_ll tap{};
  tap.sll_family = AF_PACKET;
  tap.sll_ifindex = static_cast<int>(if_nametoindex("tap0"));
  MustSucceed(bind(host.get(), reinterpret_cast<const sockaddr*>(&tap), sizeof(tap)), "bind");
  return host;
}

std::shared_ptr<VirtioDevice> OpenCardOnTap() {
  return Must(net::OpenCard({.backend = TapNetwork{"tap0"}}));
}

void SendPlainly(size_t size, benchmark::State& state) {
  const Fd tap = OpenTap();
  const std::string packet = WithVirtioHeader(Frame(size));
  for ([[maybe_unused]] auto iteration : state) {
    MustSucceed(write(tap.get(), packet.data(), packet.size()), "write");
  }
}

void SendThroughCard(size_t size, benchmark::State& state) {
  VirtioDriver card(OpenCardOnTap());
  const OnCore driver(0);
  const std::vector packet = {card.Offer(WithVirtioHeader(Frame(size)))};
  for (int i = 0; i < kFramesInFlight; ++i) card.Submit(kTransmitQueue, packet);
  for ([[maybe_unused]] auto iteration : state) {
    card.Await(kTransmitQueue);
    card.Submit(kTransmitQueue, packet);
  }
}

// On both sides the receiver also plays the host, and sends a frame for each that it takes.
void ReceivePlainly(size_t size, benchmark::State& state) {
  const Fd tap = OpenTap();
  const Fd host = OpenHostSide();
  const std::string frame = Frame(size);
  std::string room = WithVirtioHeader(frame);
  for (int i = 0; i < kFramesInFlight; ++i) Send(host, frame);
  for ([[maybe_unused]] auto iteration : state) {
    MustSucceed(read(tap.get(), room.data(), room.size()), "read");
    Send(host, frame);
  }
}

void ReceiveThroughCard(size_t size, benchmark::State& state) {
  VirtioDriver card(OpenCardOnTap());
  const OnCore driver(0);
  const Fd host = OpenHostSide();
  const std::string frame = Frame(size);
  const std::vector room = {card.Room(net::kHeaderSize + size)};
  for (uint32_t i = 0; i < DriverRing::kSize; ++i) card.Submit(kReceiveQueue, room);
  for (int i = 0; i < kFramesInFlight; ++i) Send(host, frame);
  for ([[maybe_unused]] auto iteration : state) {
    card.Await(kReceiveQueue);
    card.Submit(kReceiveQueue, room);
    Send(host, frame);
  }
}

struct Case {
  const char* name;
  size_t size;
  void (*plain)(size_t, benchmark::State&);
  void (*ours)(size_t, benchmark::State&);
};

constexpr std::array kCases = {
    Case{"net-send/1514", kEthernetFrame, SendPlainly, SendThroughCard},
    Case{"net-send/64k", 64_KiB - 1, SendPlainly, SendThroughCard},
    Case{"net-receive/1514", kEthernetFrame, ReceivePlainly, ReceiveThroughCard},
};

}  // namespace

bool CanMakeTaps() { return geteuid() == 0 && access("/dev/net/tun", R_OK | W_OK) == 0; }

void RegisterNetwork(bool quick) {
  for (const Case& test : kCases) {
    for (const auto& [side, run] :
         {std::pair("/plain", test.plain), std::pair("/ours", test.ours)}) {
      Register(test.name + std::string(side),
               [&test, run](benchmark::State& state) {
                 const NetworkNamespace network;
                 NetworkNamespace::AddTap();
                 const OnCore device(1);
                 run(test.size, state);
               })
          ->UseRealTime()
          ->Iterations(quick ? 10'000 : 50'000)
          ->Repetitions(quick ? 1 : 9);
    }
  }
}

Table TabulateNetwork(const Results& results) {
  Table table = {.title = "Network",
                 .meaning = "Frames through a tap, against one thread that uses the tap itself.",
                 .baseline = "tap"};
  for (const Case& test : kCases) {
    const auto rate = [&](const char* side) {
      return static_cast<double>(test.size) / 1e6 / results.Get(test.name + std::string(side));
    };
    table.rows.push_back({test.name, rate("/ours"), rate("/plain"), "MB/s", Better::kHigher});
  }
  return table;
}

}  // namespace kvmcore::bench::io
