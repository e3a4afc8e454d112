// Debian's kernel moves back and forth between two taps of one bridge, under load.
#include <linux/if_ether.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include "support/move.h"
#include "support/network_namespace.h"
#include "support/root_disk.h"
#include "support/shell_guest.h"
#include "support/testing.h"
#include "support/workload.h"

namespace kvmcore {
namespace {

// It keeps sending numbered lines over one connection, and the guest sends each back.
class Caller {
 public:
  explicit Caller(Fd socket) : socket_(std::move(socket)) {}
  ~Caller() { shutdown(socket_.get(), SHUT_RDWR); }

  bool HearsMore() const {
    const uint64_t before = lines_;
    return Eventually([&] { return lines_ > before + 1 || is_broken_; }) && !is_broken_;
  }

 private:
  void Call() {
    while (!is_broken_) {
      const std::string line = fmt::format("{:>4000}\n", lines_.load());
      send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
      is_broken_ = Receive(socket_, line.size()) != line;
      ++lines_;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  const Fd socket_;
  std::atomic<uint64_t> lines_ = 0;
  std::atomic<bool> is_broken_ = false;
  const std::jthread thread_{[this] { Call(); }};
};

// Hears the announcements that reach an interface.
Fd ListenForRarp(const std::string& interface) {
  Fd listener = Endpoint::Patient(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_RARP)));
  sockaddr_ll place{};
  place.sll_family = AF_PACKET;
  place.sll_protocol = htons(ETH_P_RARP);
  place.sll_ifindex = static_cast<int>(if_nametoindex(interface.c_str()));
  MustSucceed(bind(listener.get(), reinterpret_cast<sockaddr*>(&place), sizeof(place)), "bind");
  return listener;
}

MacAddress NextSenderTo(const Fd& listener) {
  std::array<MacAddress, 2> destination_and_source{};
  MustSucceed(read(listener.get(), &destination_and_source, sizeof(destination_and_source)),
              "read");
  return destination_and_source[1];
}

struct LinuxMove : testing::Test {
  static constexpr MacAddress kMac = {2, 0, 0, 0, 0, 0xab};

  MachineConfig Host(int number) const {
    return {.disks = {{.path = disk.path(), .overlay = true}},
            .networks = {{.backend = TapNetwork{fmt::format("tap{}", number % 2)}, .mac = kMac}}};
  }

  std::unique_ptr<ShellGuest> Boot(ItsKind its) const {
    MachineConfig config = ShellGuest::Config();
    config.vcpus = 2;
    config.its = its;
    config.cmdline = QuietBoot() + "root=/dev/vda rw memhp_default_state=online_movable";
    config.disks = Host(0).disks;
    config.networks = Host(0).networks;
    config.hotplug = {1_GiB};
    config.balloon = BalloonConfig();
    auto guest = std::make_unique<ShellGuest>(config);
    Must(guest->machine().SetHotplug(128_MiB));
    for (const char* line : kCheckUnderLoad) guest->Run(line);
    return guest;
  }

  void MoveBackAndForth(int moves, ItsKind its) const {
    NetworkNamespace::AddTwoBridgedTaps();
    const Fd server = Endpoint::Tcp(7000, NetworkNamespace::kTapAddress).Listen();
    const std::unique_ptr<ShellGuest> guest = Boot(its);
    guest->Run("ifconfig eth0 192.168.7.9; nc 192.168.7.1 7000 -e cat & true");
    const Caller caller(Accept(server));
    const auto uptime = [&] { return std::stod(guest->Run("cat /proc/uptime")); };

    for (int move = 1; move <= moves; ++move) {
      SCOPED_TRACE(fmt::format("move {}", move));
      // Each tap gets both ways in turn. An emulated host cannot keep to the usual pause.
      const bool post_copy = move % 4 >= 2;
      const MigrateOptions options = {.max_pause = std::chrono::seconds(post_copy ? 0 : 5),
                                      .post_copy = post_copy,
                                      .patience = std::chrono::minutes(2)};
      MachineConfig host = Host(move);
      if (move % 5 == 0) host.memory_limit = 160_MiB;
      const Fd announcements = ListenForRarp("br0");
      const double before = uptime();

      EXPECT_EQ(guest->MoveTo(host, options).uses_post_copy, post_copy);
      EXPECT_EQ(NextSenderTo(announcements), kMac);
      EXPECT_GE(uptime(), before);
      ASSERT_TRUE(caller.HearsMore());
    }
    EXPECT_EQ(FaultsOf(*guest), "");
    EXPECT_EQ(guest->Run("dmesg | grep -c -e 'virtual machine fork' -e unstable"), "0");
  }

  const NetworkNamespace network;
  const RootDisk disk{"PS1= sh +m"};
};

TEST_F(LinuxMove, LongFortyMovesKeepItsDataAndAConnection) {
  MoveBackAndForth(40, kOnArm64 ? ItsKind::kUser : ItsKind::kKernel);
}

TEST(LinuxMoves, AnIdleGuestGoesOnAfterEitherKind) {
  MachineConfig config = ShellGuest::Config();
  config.entropy = true;
  ShellGuest guest(config);
  guest.Run("echo kept >/file");
  for (MigrateOptions options : {MigrateOptions(), PostCopyAtOnce()}) {
    options.patience = std::chrono::minutes(2);
    guest.MoveTo({}, options);
    EXPECT_EQ(guest.Run("head -c 64 /dev/hwrng | wc -c; sleep 0.1; cat /file"), "64\nkept");
  }
}

}  // namespace
}  // namespace kvmcore
