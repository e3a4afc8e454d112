// A network with no privileges, through libslirp.
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <set>
#include <vector>

#include "base/status.h"
#include "devices/net/backend.h"
#include "devices/net/firewall.h"
#include "devices/net/slirp_library.h"

namespace kvmcore::net {
namespace {

constexpr size_t kMaxWaitingPackets = 4096;
constexpr size_t kMaxSockets = 2048;
constexpr size_t kMaxForwards = 1024;
constexpr size_t kMaxFrame = 1518;

in_addr InNetwork(uint8_t host) { return {htonl(0x0a00'0200 | host)}; }  // 10.0.2.0/24

constexpr std::array<std::pair<int, int>, 5> kEvents = {{{SLIRP_POLL_IN, POLLIN},
                                                         {SLIRP_POLL_OUT, POLLOUT},
                                                         {SLIRP_POLL_PRI, POLLPRI},
                                                         {SLIRP_POLL_ERR, POLLERR},
                                                         {SLIRP_POLL_HUP, POLLHUP}}};

// libslirp would pass on a packet for 127.0.0.1 or 0.0.0.0, and opens a socket for every new flow.
// When `crowded`, only TCP connections that are open already go on.
bool IsAllowed(const std::array<uint8_t, kMaxFrame>& frame, bool crowded) {
  ether_header link{};
  iphdr ip{};
  tcphdr tcp{};
  std::memcpy(&link, frame.data(), sizeof(link));
  std::memcpy(&ip, &frame[sizeof(link)], sizeof(ip));
  std::memcpy(&tcp, &frame[sizeof(link) + sizeof(uint32_t) * ip.ihl], sizeof(tcp));
  if (ntohs(link.ether_type) != ETHERTYPE_IP) return true;
  const uint32_t network = ntohl(ip.daddr) >> 24;
  if (network == 0 || network == IN_LOOPBACKNET) return false;
  const bool fragment = (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) != 0;
  return !crowded || (ip.protocol == IPPROTO_TCP && !fragment && !tcp.syn);
}

class User final : public Backend {
 public:
  User(const SlirpLibrary& library, Firewall firewall)
      : library_(library), firewall_(std::move(firewall)) {
    SlirpConfig config{};
    config.version = 1;
    config.in_enabled = true;
    config.vnetwork = InNetwork(0);
    config.vnetmask = {htonl(0xffff'ff00)};
    config.vhost = InNetwork(2);
    config.vnameserver = InNetwork(3);
    config.vdhcp_start = InNetwork(15);
    config.disable_host_loopback = !firewall_.admits_loopback();

    // Only IPv6 uses timers.
    callbacks_.send_packet = [](const void* frame, size_t size, void* self) {
      static_cast<User*>(self)->Deliver({static_cast<const std::byte*>(frame), size});
      return static_cast<ssize_t>(size);
    };
    callbacks_.clock_get_ns = [](void*) -> int64_t {
      return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    };
    callbacks_.guest_error = [](const char*, void*) {};
    callbacks_.register_poll_fd = [](int fd, void* self) {
      static_cast<User*>(self)->sockets_.insert(fd);
    };
    callbacks_.unregister_poll_fd = [](int fd, void* self) {
      static_cast<User*>(self)->sockets_.erase(fd);
    };
    callbacks_.notify = [](void*) {};
    slirp_.reset(library_.create(&config, &callbacks_, this));
  }

  absl::Status Forward(const PortForward& forward) {
    in_addr address{};
    if (inet_pton(AF_INET, forward.host_address.c_str(), &address) != 1) {
      return InvalidArgument("{} is not an IPv4 address to listen on", Quote(forward.host_address));
    }
    if (library_.add_hostfwd(slirp_.get(), forward.udp ? 1 : 0, address, forward.host_port,
                             InNetwork(15), forward.guest_port) != 0) {
      return ErrnoError("cannot forward {}:{}", forward.host_address, forward.host_port);
    }
    return absl::OkStatus();
  }

  std::string name() const override { return "the user network"; }

  void Send(const VirtioChain& packet) override {
    std::array<uint8_t, kMaxFrame> frame{};
    if (packet.readable_size() > kHeaderSize + frame.size()) return;
    const size_t size = packet.Read(kHeaderSize, std::as_writable_bytes(std::span(frame)));
    if (!IsAllowed(frame, sockets_.size() >= kMaxSockets)) return;
    if (!firewall_.Allows({frame.data(), size})) {
      const std::vector<uint8_t> refusal = Firewall::RefusalOf({frame.data(), size});
      Deliver(std::as_bytes(std::span(refusal)));
      return;
    }
    library_.input(slirp_.get(), frame.data(), static_cast<int>(size));
  }

  std::span<std::byte> Receive() override {
    if (waiting_.empty()) return {};
    received_ = std::move(waiting_.front());
    waiting_.pop_front();
    return received_;
  }

  // The sockets are served whatever the guest's room, since TCP's windows bound what they bring.
  void Watch(Poller& poller, bool room) override;
  void AfterWait() override;

 private:
  void Deliver(std::span<const std::byte> frame) {
    if (waiting_.size() == kMaxWaitingPackets) return;
    firewall_.NoteDelivered({reinterpret_cast<const uint8_t*>(frame.data()), frame.size()});
    std::vector<std::byte>& packet = waiting_.emplace_back(kHeaderSize + frame.size());
    std::ranges::copy(frame, packet.begin() + kHeaderSize);
  }
  int AddPoll(int fd, int wanted);

  const SlirpLibrary library_;
  Firewall firewall_;
  SlirpCb callbacks_{};
  std::set<int> sockets_;
  std::deque<std::vector<std::byte>> waiting_;
  std::vector<std::byte> received_;
  Poller* poller_ = nullptr;  // Between `Watch` and `AfterWait`.
  std::vector<int> ready_;    // By the index that libslirp was given.
  std::unique_ptr<Slirp, decltype(&slirp_cleanup)> slirp_{nullptr, library_.cleanup};
};

int User::AddPoll(int fd, int wanted) {
  int events = 0;
  for (const auto& [theirs, ours] : kEvents) events |= wanted & theirs ? ours : 0;
  const int index = static_cast<int>(ready_.size());
  ready_.push_back(0);
  poller_->Add(fd, events, [this, index](int ready) {
    for (const auto& [theirs, ours] : kEvents) ready_[index] |= ready & ours ? theirs : 0;
  });
  return index;
}

void User::Watch(Poller& poller, bool /*room*/) {
  poller_ = &poller;
  ready_.clear();
  uint32_t milliseconds = UINT32_MAX;
  const auto add = [](int fd, int wanted, void* self) {
    return static_cast<User*>(self)->AddPoll(fd, wanted);
  };
  library_.pollfds_fill(slirp_.get(), &milliseconds, add, this);
  poller.WakeWithin(std::chrono::milliseconds(milliseconds));
}

void User::AfterWait() {
  if (std::exchange(poller_, nullptr) == nullptr) return;
  const auto get = [](int index, void* self) { return static_cast<User*>(self)->ready_[index]; };
  library_.pollfds_poll(slirp_.get(), 0, get, this);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> Open(const UserNetwork& config) {
  if (config.forwards.size() > kMaxForwards) {
    return OutOfRange("a user network forwards at most {} ports, not {}", kMaxForwards,
                      config.forwards.size());
  }
  ASSIGN_OR_RETURN(const SlirpLibrary library, SlirpLibrary::Load());
  ASSIGN_OR_RETURN(Firewall firewall, Firewall::Of(config));
  auto user = std::make_unique<User>(library, std::move(firewall));
  for (const PortForward& forward : config.forwards) RETURN_IF_ERROR(user->Forward(forward));
  return user;
}

}  // namespace kvmcore::net
