#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <vector>

#include "base/status.h"
#include "devices/net/backend.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::net {
namespace {

// A RARP request (RFC 903) in which a card asks for its own address, padded to the shortest frame.
// It needs no IP address, and nobody has to answer it.
struct Announcement {
  explicit Announcement(const MacAddress& mac) : source(mac), sender(mac), target(mac) {}

  std::array<uint8_t, kHeaderSize> header = {};
  MacAddress destination = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  MacAddress source;
  std::array<uint8_t, 2> ether_type = {0x80, 0x35};
  std::array<uint8_t, 6> ethernet_and_ipv4 = {0x00, 0x01, 0x08, 0x00, 6, 4};
  std::array<uint8_t, 2> request_reverse = {0x00, 0x03};
  MacAddress sender;
  std::array<uint8_t, 4> senders_ip = {};
  MacAddress target;
  std::array<uint8_t, 4> targets_ip = {};
  std::array<uint8_t, 18> padding = {};
};

class Tap final : public Backend {
 public:
  Tap(Fd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  std::string name() const override { return name_; }
  uint64_t offloads() const override {
    return kChecksum | kGuestChecksum | kGuestTso4 | kGuestTso6 | kHostTso4 | kHostTso6;
  }

  // Says what the guest can be sent. Segments need checksums.
  void Activate(uint64_t features) override {
    const uint64_t flags = TUN_F_CSUM | (features & kGuestTso4 ? TUN_F_TSO4 : 0) |
                           (features & kGuestTso6 ? TUN_F_TSO6 : 0);
    ioctl(fd_.get(), TUNSETOFFLOAD, features & kGuestChecksum ? flags : 0);
  }

  void Send(const VirtioChain& packet) override {
    std::ignore =
        writev(fd_.get(), packet.readable().data(), static_cast<int>(packet.readable().size()));
  }

  void Announce(const MacAddress& mac) override {
    const Announcement packet(mac);
    std::ignore = write(fd_.get(), &packet, sizeof(packet));
  }

  std::span<std::byte> Receive() override {
    const ssize_t size = read(fd_.get(), buffer_.data(), buffer_.size());
    gone_ = size < 0 && errno == EBADFD;
    return std::span(buffer_).first(std::clamp<ssize_t>(size, 0, kMaxPacket));
  }

  void Watch(Poller& poller, bool room) override {
    if (room && !gone_) poller.Add(fd_.get(), POLLIN, [](int) {});
  }

 private:
  const Fd fd_;
  const std::string name_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(kMaxPacket);
  bool gone_ = false;  // The interface was deleted, and would poll as ready for ever.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> Open(const TapNetwork& config) {
  const std::string name = "tap " + Quote(config.name);
  // With enough privilege the kernel would make a mistyped name, and connect it to nothing.
  if (config.name.size() >= IFNAMSIZ || if_nametoindex(config.name.c_str()) == 0) {
    return NotFound("there is no {}; make one with ip tuntap add NAME mode tap user USER", name);
  }
  Fd fd(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!fd) return ErrnoError("cannot open /dev/net/tun for {}", name);
  ifreq request{};
  config.name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  const int header_size = kHeaderSize;
  if (ioctl(fd.get(), TUNSETIFF, &request) != 0 ||
      ioctl(fd.get(), TUNSETVNETHDRSZ, &header_size) != 0) {
    return WithCure(ErrnoError("cannot attach to {}", name),
                    "it must be a single-queue tap that you own and that nobody else has open");
  }
  auto tap = std::make_unique<Tap>(std::move(fd), name);
  tap->Activate(0);  // It keeps the offloads of its last user.
  return tap;
}

}  // namespace kvmcore::net
