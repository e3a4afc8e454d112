// One stream between the mock driver and a program on the host, against a plain Unix socket. The
// host's program is on core 0, as the driver is. The device, or the socket's far end, is on core 1.
#include "devices/vsock/vsock.h"

#include <linux/virtio_vsock.h>

#include "harness/cores.h"
#include "io/parts.h"
#include "support/files.h"
#include "support/sockets.h"
#include "support/virtio_driver.h"

namespace kvmcore::bench::io {
namespace {

// These three are what Linux's driver uses.
constexpr uint32_t kSentAtOnce = 64_KiB;
constexpr uint32_t kReceiveBuffer = 4_KiB;
constexpr uint32_t kGuestWindow = 256_KiB;

enum class Way : uint8_t { kToHost, kToGuest };

// Plays the host's program until the far end closes.
std::jthread StartHostProgram(Fd socket, Way way) {
  const OnCore host(0);
  return std::jthread([socket = std::move(socket), way] {
    std::vector<char> bytes(kSentAtOnce);
    const auto transfer = [&] {
      return way == Way::kToHost ? recv(socket.get(), bytes.data(), bytes.size(), 0)
                                 : send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    };
    while (transfer() > 0) continue;
  });
}

// The guest's end of one connection.
class GuestStream {
 public:
  explicit GuestStream(const std::string& path) : guest_(Must(vsock::Open({path}))) {
    for (uint32_t i = 0; i < DriverRing::kSize; ++i)
      OfferRoom(guest_.Room(kHeaderSize + kReceiveBuffer));
    Tell(VIRTIO_VSOCK_OP_REQUEST);
    Hear();
  }

  void Send() {
    while (host_window_ - (sent_ - host_read_) < kSentAtOnce) Hear();
    Tell(VIRTIO_VSOCK_OP_RW, kSentAtOnce);
    sent_ += kSentAtOnce;
  }

  void Receive() {
    for (taken_ += kSentAtOnce; static_cast<int32_t>(taken_ - received_) > 0;) Hear();
    Tell(VIRTIO_VSOCK_OP_CREDIT_UPDATE);
  }

 private:
  static constexpr uint32_t kHeaderSize = sizeof(virtio_vsock_hdr);

  void OfferRoom(const DriverBuffer& room) { rooms_[guest_.Submit(0, {room})] = room; }

  void Tell(uint16_t op, uint32_t size = 0) {
    const virtio_vsock_hdr header = {.src_cid = 3,
                                     .dst_cid = 2,
                                     .src_port = 77,
                                     .dst_port = 52,
                                     .len = size,
                                     .type = VIRTIO_VSOCK_TYPE_STREAM,
                                     .op = op,
                                     .flags = 0,
                                     .buf_alloc = kGuestWindow,
                                     .fwd_cnt = taken_};
    std::ranges::copy(BytesOf(header), guest_.Host(packet_.start));
    guest_.Call(1, {{.range = {packet_.start, kHeaderSize + size}}});
  }

  void Hear() {
    const DriverBuffer room = rooms_[guest_.Await(0).head];
    virtio_vsock_hdr header{};
    Must(guest_.memory().Read(room.range.start, WritableBytesOf(header)));
    if (header.op == VIRTIO_VSOCK_OP_RST) throw std::runtime_error("the stream was reset");
    host_window_ = header.buf_alloc;
    host_read_ = header.fwd_cnt;
    received_ += header.len;
    OfferRoom(room);
  }

  VirtioDriver guest_;
  const GuestRange packet_ = guest_.Allocate(kHeaderSize + kSentAtOnce);
  std::array<DriverBuffer, DriverRing::kSize> rooms_;  // By head.
  // Counts of bytes, which wrap as the protocol's do.
  uint32_t sent_ = 0;
  uint32_t received_ = 0;
  uint32_t taken_ = 0;
  uint32_t host_read_ = 0;
  uint32_t host_window_ = 0;
};

void ThroughDevice(Way way, benchmark::State& state) {
  const ScratchDirectory files;
  const std::string path = files.path() / "v";
  const Fd listener = Endpoint::Unix(path + "_52").Listen();
  std::jthread host;
  const OnCore device(1);
  GuestStream guest(path);
  host = StartHostProgram(Accept(listener), way);
  const OnCore driver(0);
  for ([[maybe_unused]] auto iteration : state) {
    way == Way::kToHost ? guest.Send() : guest.Receive();
  }
}

void ThroughSocket(Way way, benchmark::State& state) {
  std::array<int, 2> ends{};
  MustSucceed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  const std::jthread host = StartHostProgram(Fd(ends[0]), way);
  const Fd guest(ends[1]);
  const OnCore far_end(1);
  std::vector<char> bytes(kSentAtOnce);
  for ([[maybe_unused]] auto iteration : state) {
    MustSucceed(way == Way::kToHost ? send(guest.get(), bytes.data(), bytes.size(), 0)
                                    : recv(guest.get(), bytes.data(), bytes.size(), MSG_WAITALL),
                "a transfer");
  }
}

constexpr std::array kWays = {std::pair("vsock-to-host", Way::kToHost),
                              std::pair("vsock-to-guest", Way::kToGuest)};

}  // namespace

void RegisterVsock(bool quick) {
  for (const auto& [name, way] : kWays) {
    for (const auto& [side, run] :
         {std::pair("/plain", &ThroughSocket), std::pair("/ours", &ThroughDevice)}) {
      Register(name + std::string(side), std::bind_front(run, way))
          ->UseRealTime()
          ->Iterations(quick ? 1000 : 8000)
          ->Repetitions(quick ? 1 : 9);
    }
  }
}

Table TabulateVsock(const Results& results) {
  Table table = {.title = "vsock",
                 .meaning = "One stream, against a Unix socket between two threads.",
                 .baseline = "socket"};
  for (const auto& [name, way] : kWays) {
    const auto rate = [&](const char* side) {
      return kSentAtOnce / 1e6 / results.Get(name + std::string(side));
    };
    table.rows.push_back({name, rate("/ours"), rate("/plain"), "MB/s", Better::kHigher});
  }
  return table;
}

}  // namespace kvmcore::bench::io
