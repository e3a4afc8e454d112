#include <sys/resource.h>

#include "devices/net/card.h"
#include "support/cap.h"
#include "support/sockets.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

constexpr uint64_t kMergeBuffers = 1 << 15;

std::string Header(char buffers = 0) { return std::string(10, '\0') + buffers + '\0'; }

// Sends every packet back.
struct Mirror final : net::Backend {
  std::string name() const override { return "mirror"; }
  void Send(const VirtioChain& packet) override {
    packet.Read(0, waiting.emplace_back(packet.readable_size()));
  }
  std::span<std::byte> Receive() override {
    return next < waiting.size() ? waiting[next++] : std::span<std::byte>();
  }
  void Watch(Poller& /*poller*/, bool /*room*/) override { ++turns; }

  static inline std::atomic<int> turns = 0;

  std::deque<std::vector<std::byte>> waiting;
  size_t next = 0;
};

VirtioDriver MirroredCard(uint64_t declined = 0) {
  return VirtioDriver(
      Must(net::MakeCard(std::make_unique<Mirror>(), {.mac = MacAddress{2, 0, 0, 0, 0, 9}})),
      {.declined_features = declined});
}

TEST(Net, APacketWaitsForEnoughBuffersAndSpansThem) {
  VirtioDriver card = MirroredCard();
  EXPECT_EQ(card.ReadConfig(4, 2), 0x0900);
  const std::array rooms = {card.Room(16), card.Room(16)};
  card.Submit(0, {rooms[0]});
  card.Call(1, {card.Offer(Header()), card.Offer("0123456789")});
  EXPECT_FALSE(card.ring(0).Poll());
  card.Submit(0, {rooms[1]});
  EXPECT_EQ(card.Await(0).written, 16);
  EXPECT_EQ(card.Await(0).written, 6);
  EXPECT_EQ(card.Contents(rooms[0].range) + card.Contents({rooms[1].range.start, 6}),
            Header(2) + "0123456789");
}

TEST(Net, NoFrameForTheMetadataServiceLeavesTheCard) {
  const NetworkConfig config = {.metadata = MetadataService{.address = "169.254.7.7"}};
  VirtioDriver card(Must(net::MakeCard(std::make_unique<Mirror>(), config)));
  const auto datagram_to = [](const std::string& address) {
    return Header() + std::string(12, '\2') + "\x08\0\x45"s + std::string(15, '\0') + address;
  };
  for (const char* address : {"\xa9\xfe\7\7", "\xa9\xfe\7\6"})
    card.Call(1, {card.Offer(datagram_to(address))});
  const DriverBuffer room = card.Room(datagram_to("1234").size());
  card.Call(0, {room});
  EXPECT_THAT(card.Contents(room.range), testing::EndsWith("\7\6"));
}

TEST(Net, EachDirectionHasItsOwnRateLimit) {
  const RateLimit one_a_day = {.requests = {1, std::chrono::hours(24)}};
  for (const std::string limited : {"rx", "tx"}) {
    NetworkConfig config;
    (limited == "rx" ? config.receive_limit : config.send_limit) = one_a_day;
    const auto device = Must(net::MakeCard(std::make_unique<Mirror>(), config));
    VirtioDriver card(device);
    for (int i = 0; i < 3; ++i) {
      card.Submit(0, {card.Room(16)});
      card.Submit(1, {card.Offer(Header() + "a")});
    }
    EXPECT_TRUE(Eventually(
        [&] { return device->counts()["net." + limited + "_rate_limiter_throttled"] == 1; }));
    card.status();
    EXPECT_EQ(device->counts()["net.tx_packets_count"], limited == "rx" ? 3 : 1);
    EXPECT_EQ(device->counts()["net.rx_bytes_count"], 13);
  }
}

TEST(Net, APacketThatCanNeverFitIsDropped) {
  for (const uint64_t declined : {uint64_t{0}, kMergeBuffers}) {
    VirtioDriver card = MirroredCard(declined);
    for (int i = 0; i < 256; ++i) card.Submit(0, {card.Room(16)});
    for (const std::string& packet :
         {Header() + std::string(5000, 'x'), "runt"s, Header() + "ok"}) {
      card.Call(1, {card.Offer(packet)});
    }
    EXPECT_EQ(card.Await(0).written, 14);
  }
}

TEST(Net, AReplyComesOnThePairOfQueuesThatItsConnectionSentOn) {
  const auto make_card = [] {
    return Must(net::MakeCard(std::make_unique<Mirror>(), {.queues = 3}));
  };
  VirtioDriver card(make_card());
  const auto use_pairs = [&](uint16_t count) {
    const DriverBuffer error = card.Room(1);
    card.Call(6, {card.Offer("\4\0"s + StringOf(count)), error});
    return card.Contents(error.range) == "\0"s;
  };
  const auto expect_reply = [&](size_t sent_on, size_t pair) {
    const std::string tcp = "\x08\0\x45"s + std::string(8, '\0') + "\6" + std::string(30, 'x');
    card.Submit(2 * pair, {card.Room(100)});
    card.Call(2 * sent_on + 1, {card.Offer(Header() + std::string(12, '\2') + tcp)});
    EXPECT_EQ(card.Await(2 * pair).written, 66);
  };
  expect_reply(2, 0);
  EXPECT_FALSE(use_pairs(4));
  EXPECT_TRUE(use_pairs(3));
  expect_reply(2, 2);
  card.Migrate(make_card());
  expect_reply(1, 1);
}

TEST(Net, TheUserNetworksGatewayAnswersArp) {
  VirtioDriver card(Must(net::OpenCard({.mac = MacAddress{2, 0, 0, 0, 0, 9}})));
  const std::string mac = "\2\0\0\0\0\x09"s;
  const DriverBuffer room = card.Room(2000);
  card.Submit(0, {room});
  card.Call(1, {card.Offer(Header() + std::string(6, '\xff') + mac + "\x08\6\0\1\x08\0\6\4\0\1"s +
                           mac + "\x0a\0\2\x0f"s + std::string(6, '\0') + "\x0a\0\2\2"s)});
  const std::string reply = card.Contents({room.range.start, card.Await(0).written});
  EXPECT_THAT(reply, AllOf(testing::StartsWith(Header(1) + mac), HasSubstr("\x0a\0\2\2"s + mac)));
}

// A guest that sends datagrams to the test's own server.
struct UserNet : testing::Test {
  UserNet() {
    MustSucceed(bind(server.get(), &where.address.any, where.size), "bind");
    MustSucceed(getsockname(server.get(), &where.address.any, &where.size), "getsockname");
  }

  void SendFrom(VirtioDriver& card, uint16_t port, const std::string& address) const {
    std::string ip = "\x45\0\0\x1d\0\0\0\0\x40\x11\0\0\x0a\0\2\x0f"s + address;
    uint32_t sum = 0;
    for (size_t i = 0; i < ip.size(); ++i)
      sum += static_cast<uint8_t>(ip[i]) << (i % 2 == 0 ? 8 : 0);
    ip.replace(10, 2, StringOf(htons(~(sum + (sum >> 16)))));
    card.Call(
        1, {card.Offer(Header() + std::string(12, '\2') + "\x08\0"s + ip + StringOf(htons(port)) +
                       StringOf(where.address.inet.sin_port) + "\0\x09\0\0x"s)});
  }
  bool Arrived() const {
    Dawdle();
    char byte = 0;
    return recv(server.get(), &byte, 1, MSG_DONTWAIT) == 1;
  }

  const std::string gateway = "\x0a\0\2\2"s;
  const Fd server{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  Endpoint where = Endpoint::Tcp(0);
};

TEST_F(UserNet, ReachesLoopbackOnlyAsItsGatewayAndOnlyIfAllowed) {
  for (const bool allowed : {true, false}) {
    VirtioDriver card(Must(net::OpenCard({UserNetwork{.host_loopback = allowed}})));
    for (const std::string& address : {gateway, "\x7f\0\0\1"s, "\0\0\0\0"s}) {
      SendFrom(card, 1000 + address[0], address);
      EXPECT_EQ(Arrived(), allowed && address == gateway);
    }
  }
}

TEST_F(UserNet, OpensOnlySoManySockets) {
  const Cap cap;
  RaiseDescriptorLimit();
  const auto descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  VirtioDriver card(Must(net::OpenCard({})));
  const int64_t before = descriptors();
  for (uint16_t port = 1000; port < 3100; ++port) SendFrom(card, port, gateway);
  EXPECT_EQ(descriptors() - before, 2048);
}

TEST(Net, BuffersThatOnlyTieUpMemoryDoNotMakeItSpin) {
  VirtioDriver card(Must(net::MakeCard(std::make_unique<Mirror>(), {})));
  const DriverBuffer all = {{GuestAddress(0), 16_MiB}};
  for (int i = 0; i < 2; ++i) card.Submit(0, {all, all, card.Room(1)});
  card.Call(1, {card.Offer(Header())});
  Dawdle();
  const int turns = Mirror::turns;
  Dawdle();
  EXPECT_LT(Mirror::turns - turns, 5);
}

TEST(Net, SaysWhatIsWrongWithItsConfiguration) {
  EXPECT_THAT(net::OpenCard({TapNetwork{"no-such-tap"}}),
              FailsAs(Code::kNotFound, "'no-such-tap'"));
  EXPECT_THAT(net::OpenCard({.mac = MacAddress{1}}), FailsWith("multicast"));
  EXPECT_THAT(net::OpenCard({UserNetwork{{{80, 80, false, "here"}}}}),
              FailsAs(Code::kInvalidArgument, "'here'"));
}

}  // namespace
}  // namespace kvmcore
