#include "devices/vsock/vsock.h"

#include <linux/virtio_vsock.h>

#include "support/cap.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/sockets.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

struct Vsock : testing::Test {
  static constexpr uint32_t kGuestPort = 77;

  struct Packet {
    virtio_vsock_hdr header;
    std::string data;

    int op() const { return header.op; }
  };

  void Tell(uint16_t op, std::string_view data = {}, uint32_t flags = 0) {
    const virtio_vsock_hdr header = {3,
                                     2,
                                     kGuestPort,
                                     host_port,
                                     static_cast<uint32_t>(data.size()),
                                     VIRTIO_VSOCK_TYPE_STREAM,
                                     op,
                                     flags,
                                     guest_buffer,
                                     guest_read};
    guest.Call(1, {guest.Offer(StringOf(header)), guest.Offer(data)});
  }
  Packet Hear() {
    const uint32_t size = guest.Call(0, {room});
    Packet packet = {{}, guest.Contents({room.range.start, size}).substr(sizeof(virtio_vsock_hdr))};
    Must(guest.memory().Read(room.range.start, WritableBytesOf(packet.header)));
    return packet;
  }
  // Passes over credit updates.
  Packet HearNews() {
    const Packet packet = Hear();
    return packet.op() == VIRTIO_VSOCK_OP_CREDIT_UPDATE ? HearNews() : packet;
  }

  Fd GuestCalls() {
    const Fd listener = Endpoint::Unix(path + "_52").Listen();
    Tell(VIRTIO_VSOCK_OP_REQUEST);
    EXPECT_EQ(Hear().op(), VIRTIO_VSOCK_OP_RESPONSE);
    return Accept(listener);
  }
  Fd HostCalls(std::string_view words) {
    Fd socket = Endpoint::Unix(path).Connect();
    Send(socket, words);
    const Packet request = Hear();
    EXPECT_EQ(request.op(), VIRTIO_VSOCK_OP_REQUEST);
    EXPECT_EQ(uint32_t{request.header.dst_port}, kGuestPort);
    host_port = request.header.src_port;
    return socket;
  }

  const ScratchDirectory files;
  const std::string path = files.path() / "v";
  VirtioDriver guest{Must(vsock::Open({path}))};
  const DriverBuffer room = guest.Room(4_KiB);
  uint32_t host_port = 52;
  uint32_t guest_buffer = 256_KiB;
  uint32_t guest_read = 0;
};

TEST_F(Vsock, TheHostConnectsAsItWouldToFirecracker) {
  EXPECT_EQ(guest.ReadConfig(0, 4), 3);
  for (const std::string words : {"CONNECT 77\n", "connect  77\r\n"}) {
    const Fd socket = HostCalls(words + "early");
    Tell(VIRTIO_VSOCK_OP_RESPONSE);
    Tell(VIRTIO_VSOCK_OP_RW, "hi");
    const std::string expected = fmt::format("OK {}\nhi", host_port);
    EXPECT_EQ(Receive(socket, expected.size()), expected);
    EXPECT_EQ(Hear().data, "early");
    Tell(VIRTIO_VSOCK_OP_RST);
    EXPECT_EQ(Receive(socket, 1), "");
  }
}

TEST_F(Vsock, ACallThatNobodyTakesIsEnded) {
  const Cap cap;
  const Fd refused = HostCalls("CONNECT 77\n");
  Tell(VIRTIO_VSOCK_OP_RST);
  EXPECT_EQ(Receive(refused, 1), "");
  for (const std::string& words : {std::string("CONNECT x\n"), std::string(100, 'C')}) {
    const Fd garbled = Endpoint::Unix(path).Connect();
    Send(garbled, words);
    EXPECT_EQ(Receive(garbled, 1), "");
  }
  for (const int op : {VIRTIO_VSOCK_OP_REQUEST, VIRTIO_VSOCK_OP_RW}) {
    Tell(op);
    EXPECT_EQ(Hear().op(), VIRTIO_VSOCK_OP_RST);
  }
}

TEST_F(Vsock, RefusesAConnectionPastItsLimit) {
  const Cap cap;
  RaiseDescriptorLimit();
  const Fd listener = Endpoint::Unix(path + "_52").Listen();
  std::vector<Fd> accepted;
  for (uint32_t port = 0; port <= 1024; ++port) {
    const virtio_vsock_hdr request = {
        3, 2, port, 52, 0, VIRTIO_VSOCK_TYPE_STREAM, VIRTIO_VSOCK_OP_REQUEST, 0, 0, 0};
    guest.Call(1, {guest.Offer(StringOf(request))});
    ASSERT_EQ(Hear().op(), port < 1024 ? VIRTIO_VSOCK_OP_RESPONSE : VIRTIO_VSOCK_OP_RST);
    if (port < 1024) accepted.push_back(Accept(listener));
  }
}

TEST_F(Vsock, EachDirectionClosesByItself) {
  Fd socket = GuestCalls();
  Tell(VIRTIO_VSOCK_OP_RW, "question");
  Tell(VIRTIO_VSOCK_OP_SHUTDOWN, {}, VIRTIO_VSOCK_SHUTDOWN_SEND);
  EXPECT_EQ(Receive(socket, 100), "question");
  Send(socket, "answer");
  socket = Fd();
  EXPECT_EQ(Hear().data, "answer");
  const Packet end = Hear();
  EXPECT_EQ(end.op(), VIRTIO_VSOCK_OP_SHUTDOWN);
  EXPECT_TRUE(end.header.flags & VIRTIO_VSOCK_SHUTDOWN_SEND);
}

TEST_F(Vsock, SendsNoMoreThanTheGuestHasRoomFor) {
  guest_buffer = 4;
  const Fd socket = GuestCalls();
  Send(socket, "abcdefg");
  EXPECT_EQ(Hear().data, "abcd");
  guest_read = 2;
  Tell(VIRTIO_VSOCK_OP_CREDIT_UPDATE);
  EXPECT_EQ(Hear().data, "ef");
}

TEST_F(Vsock, GivesCreditBackAndLosesNothingThatItTookWhenItIsReset) {
  const Fd socket = GuestCalls();
  uint32_t sent = 0;
  for (uint32_t forwarded = 0; sent - forwarded < 128_KiB;) {
    Tell(VIRTIO_VSOCK_OP_RW, std::string(1_KiB, 'x'));
    sent += 1_KiB;
    Tell(VIRTIO_VSOCK_OP_CREDIT_REQUEST);
    const Packet update = Hear();
    ASSERT_EQ(update.op(), VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    forwarded = update.header.fwd_cnt;
  }
  EXPECT_GT(sent, 128_KiB);
  guest.Initialize();
  EXPECT_EQ(Receive(socket, 1_MiB).size(), sent);
}

TEST_F(Vsock, AGuestThatOverrunsItsCreditIsResetAndWhatFittedArrives) {
  const Cap cap;
  const Fd socket = GuestCalls();
  for (int i = 0; i < 40; ++i) Tell(VIRTIO_VSOCK_OP_RW, std::string(64_KiB, 'x'));
  EXPECT_EQ(HearNews().op(), VIRTIO_VSOCK_OP_RST);
  const size_t arrived = Receive(socket, 4_MiB).size();
  EXPECT_THAT(arrived, AllOf(testing::Ge(128_KiB), testing::Lt(40 * 64_KiB)));
  EXPECT_EQ(arrived % 64_KiB, 0);
}

TEST_F(Vsock, APacketThatLiesAboutItsLengthStopsTheDevice) {
  const Fd socket = GuestCalls();
  virtio_vsock_hdr header{};
  header.len = 1;
  guest.Submit(1, {guest.Offer(StringOf(header))});
  EXPECT_THAT(guest.AwaitFailure(), HasSubstr("shorter than its header says"));
  EXPECT_EQ(Receive(socket, 1), "");
}

TEST_F(Vsock, ARestoredGuestHearsThatItsConnectionsAreGone) {
  const Fd socket = GuestCalls();
  guest.Submit(2, {guest.Room(4)});
  guest.Migrate(Must(vsock::Open({path + "2"})));
  EXPECT_EQ(guest.Await(2).written, 4);
  EXPECT_EQ(Receive(socket, 1), "");
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(Vsock, AfterARestoreACallWaitsForTheGuestsAnswerAndGetsANewPort) {
  const Fd before = HostCalls("CONNECT 77\n");
  const DriverBuffer event = guest.Room(4);
  guest.Submit(2, {event});
  guest.Migrate(Must(vsock::Open({path + "2"})));
  const Fd after = Endpoint::Unix(path + "2").Connect();
  Send(after, "CONNECT 77\n");
  guest.Submit(0, {room});
  guest.Await(2);
  Dawdle();
  EXPECT_FALSE(guest.ring(0).Poll());

  guest.Submit(2, {event});
  guest.Await(0);
  const auto request = Peek<virtio_vsock_hdr>(guest.memory(), room.range.start);
  EXPECT_EQ(int{request.op}, VIRTIO_VSOCK_OP_REQUEST);
  EXPECT_NE(uint32_t{request.src_port}, host_port);
}

TEST_F(Vsock, ItsSocketIsPrivateAndReplacesOnlyAnAbandonedOne) {
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms{0600});
  EXPECT_THAT(vsock::Open({path}), FailsAs(Code::kFailedPrecondition, "in use"));
  EXPECT_THAT(vsock::Open({files.Write("file", "x")}),
              FailsAs(Code::kFailedPrecondition, "in use"));
  Endpoint::Unix(path + "-old").Listen();
  EXPECT_OK(vsock::Open({path + "-old"}));
}

}  // namespace
}  // namespace kvmcore
