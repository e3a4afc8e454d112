// `vmm ctl migrate` and `vmm receive`, with a guest that has a disk.
#include <sys/wait.h>

#include <csignal>

#include <absl/strings/match.h>

#include "support/network_namespace.h"
#include "support/receiver.h"
#include "support/scribe.h"
#include "support/wiretap.h"

namespace kvmcore {
namespace {

using Words = std::vector<std::string>;

// A target for the `scribe` guest.
struct ScribesTarget {
  explicit ScribesTarget(Words flags, const std::string& listen = "")
      : vmm(std::move(flags), orders.reader.get(), listen) {}

  const Pipe orders;
  Receiver vmm;
  ScribeConsole guest{orders, vmm.process};
};

struct VmmMigrate : testing::Test {
  std::string Path(const std::string& name) const { return files.path() / name; }

  // Afterwards the guest takes its orders from `to`.
  static Outcome Migrate(const std::string& socket, const ScribeConsole& guest, ScribesTarget& to,
                         const Words& flags = {}) {
    to.guest.expected = guest.expected;
    return Execute(MigrateCommand(socket, to.vmm.address, flags));
  }
  static std::string WhyNot(Scribe& source, const Words& targets_flags) {
    ScribesTarget target(targets_flags);
    const Outcome refused = Migrate(source.vmm.socket, source, target);
    EXPECT_EQ(refused.status, 1);
    EXPECT_EQ(target.vmm.process.Wait().status, 1);
    EXPECT_TRUE(source.Agrees(0, 256));
    return refused.err;
  }

  const ScratchDirectory files{kDiskDirectory};
  const std::string contents = Scribble(2048, 1);
  const std::string base = files.Write("base", contents);
};

TEST_F(VmmMigrate, AnOverlayTravelsOverTheSameImage) {
  Scribe source(Scribe::Booting(base + ",overlay"), contents);
  source.Write(8, 128, 2);
  source.Clear(VIRTIO_BLK_T_DISCARD, 64, 512);
  EXPECT_THAT(WhyNot(source, {}), HasSubstr("needs 1 of --disk"));
  EXPECT_THAT(WhyNot(source, {"--disk", files.Write("other", Scribble(2048, 2))}),
              HasSubstr("is another image"));

  ScribesTarget first({"--disk", base});
  const Outcome moved = Migrate(source.vmm.socket, source, first);
  ASSERT_THAT(moved.out, HasSubstr("the guest was held for")) << moved.err;
  const Outcome left = source.vmm.process.Wait();
  EXPECT_EQ(left.status, 0);
  EXPECT_THAT(left.err, HasSubstr("has moved"));
  first.guest.Write(1001, 3, 3);

  ScribesTarget second({"--disk", base, "--memory-limit", "16M"});
  const Words at_once = {"--post-copy", "--max-pause", "0", "--json"};
  EXPECT_THAT(Migrate(first.vmm.socket, first.guest, second, at_once).out,
              HasSubstr("\"post_copy\": true"));
  EXPECT_TRUE(second.guest.Agrees());
  EXPECT_TRUE(ReadFile(base) == contents);
}

TEST_F(VmmMigrate, ADiskWhoseWritesAreKeptNeedsANewFile) {
  Scribe source(Scribe::Booting(base), contents);
  source.Write(8, 128, 2);
  EXPECT_THAT(WhyNot(source, {"--disk", ",overlay"}), HasSubstr("give overlay=FILE"));
  EXPECT_THAT(WhyNot(source, {"--disk", files.Write("taken", "mine")}), HasSubstr("File exists"));
  EXPECT_EQ(ReadFile(Path("taken")), "mine");

  Words to_a_new_file = {"--disk", Path("copy")};
  if (!KVMCORE_SANITIZED) to_a_new_file.insert(to_a_new_file.end(), {"--allow-dir", "/dev/shm"});
  ScribesTarget first(to_a_new_file);
  ASSERT_EQ(Migrate(source.vmm.socket, source, first).err, "");
  first.guest.Write(1001, 3, 3);
  EXPECT_TRUE(ReadFile(Path("copy")) == first.guest.expected);

  ScribesTarget second({"--disk", ",overlay=" + Path("kept")});
  ASSERT_EQ(Migrate(first.vmm.socket, first.guest, second).err, "");
  kill(second.vmm.process.pid(), SIGKILL);
  second.vmm.process.Wait();
  EXPECT_TRUE(Scribe(Scribe::Booting(",overlay=" + Path("kept")), second.guest.expected).Agrees());
}

TEST_F(VmmMigrate, AClonesDiskTravelsWholeUnlessTheTargetHasItsSnapshot) {
  for (const std::string mode : {",overlay", ",ro"}) {
    Scribe original(Scribe::Booting(base + mode), contents);
    ASSERT_TRUE(original.Agrees(0, 8));
    ASSERT_EQ(original.vmm.Ctl({"snapshot", Path("saved"), "--with-disks"}).err, "");
    Scribe clone({VmmPath(), "restore", Path("saved"), "--cache-size", "0"}, contents);
    if (mode != ",ro") clone.Write(8, 8, 2);

    const Words with_it = {"--snapshot", Path("saved"), "--cache-size", "0"};
    ScribesTarget first(with_it);
    ScribesTarget second(with_it);
    ScribesTarget third({});
    ASSERT_EQ(Migrate(clone.vmm.socket, clone, first).err, "");
    ASSERT_EQ(Migrate(first.vmm.socket, first.guest, second).err, "");
    EXPECT_THAT(Must(CallControl(second.vmm.socket, {"GET", "/kvmcore/migration"})),
                testing::ContainsRegex("\"moved_bytes\":[0-9]{1,5},"));
    ASSERT_EQ(Migrate(second.vmm.socket, second.guest, third).err, "");
    EXPECT_TRUE(third.guest.Agrees());
  }
}

struct VmmMigrateOverTcp : VmmMigrate {
  // The flags for an end whose certificate that authority has signed. It trusts only "ours".
  Words Certified(const std::string& authority, const std::string& host) const {
    const Outcome made = Execute({"sh", "-ec", R"(cd "$0"
        new() { openssl req -x509 -newkey ed25519 -nodes -keyout "$1.key" -out "$1.pem" \
                -subj "/CN=$1" $2; }
        [ -e ours.pem ] || { new ours; new theirs; }
        new "$1-$2" "-CA $1.pem -CAkey $1.key -addext subjectAltName=IP:$2")",
                                  files.path(), authority, host});
    EXPECT_EQ(made.status, 0) << made.err;
    const std::string name = Path(authority + "-" + host);
    return {"--tls-cert", name + ".pem", "--tls-key", name + ".key", "--tls-ca", Path("ours.pem")};
  }

  const NetworkNamespace network;
};

TEST_F(VmmMigrateOverTcp, EachEndMustProveItself) {
  Scribe source(Scribe::Booting(base + ",overlay"), contents);
  source.Write(8, 1024, 2);
  const Words ours = Certified("ours", "127.0.0.1");
  Words flags = ours;
  flags.insert(flags.end(), {"--disk", base});
  ScribesTarget target(flags, ":7000");
  const auto migrate = [&](const std::string& address, const Words& how) {
    return Execute(MigrateCommand(source.vmm.socket, address, how));
  };

  const Fd idler = Endpoint::Tcp(7000).Connect();
  EXPECT_EQ(migrate("127.0.0.1:7000", {"--insecure"}).status, 1);
  EXPECT_THAT(migrate("127.0.0.1:7000", Certified("theirs", "127.0.0.1")).err,
              HasSubstr("unknown ca"));
  EXPECT_THAT(migrate("127.0.0.2:7000", ours).err, HasSubstr("mismatch"));
  EXPECT_TRUE(source.Agrees(0, 256));

  Words at_once = ours;
  at_once.insert(at_once.end(), {"--post-copy", "--max-pause", "0"});
  ASSERT_EQ(migrate("127.0.0.1:7000", at_once).err, "");
  target.guest.expected = source.expected;
  EXPECT_TRUE(target.guest.Agrees());
  EXPECT_THAT(ReadFile(fmt::format("/proc/{}/maps", target.vmm.process.pid())),
              Not(HasSubstr("libssl")));
}

TEST_F(VmmMigrateOverTcp, ACallerThatHasOnlyShakenHandsIsNotYetTakenForTheSource) {
  const Scribe source(Scribe::Booting(base + ",ro"), contents);
  const Words ours = Certified("ours", "127.0.0.1");
  Words flags = ours;
  flags.insert(flags.end(), {"--disk", base, "--patience", "1h"});
  ScribesTarget target(flags, "127.0.0.1:7000");
  const Pipe silence;
  Process idler({"openssl", "s_client", "-connect", "127.0.0.1:7000", "-cert",
                 Path("ours-127.0.0.1.pem"), "-key", Path("ours-127.0.0.1.key")},
                silence.reader.get());
  idler.AwaitOutput("Verify return code");

  ASSERT_EQ(Migrate(source.vmm.socket, source, target, ours).err, "");
  EXPECT_TRUE(target.guest.Agrees());
}

TEST_F(VmmMigrateOverTcp, AHealthCheckDoesNotEndAnInsecureTarget) {
  const Scribe source(Scribe::Booting(base + ",ro"), contents);
  ScribesTarget target({"--insecure", "--disk", base}, "127.0.0.1:7000");
  const std::array idlers = {Endpoint::Tcp(7000).Connect(), Endpoint::Tcp(7000).Connect()};
  Send(Endpoint::Tcp(7000).Connect(), "GET / HTTP/1.0\r\n\r\n");
  ASSERT_EQ(Migrate(source.vmm.socket, source, target, {"--insecure"}).err, "");
  EXPECT_TRUE(target.guest.Agrees());
}

// The first connection goes through a wiretap, and later ones straight to the target.
struct TappedCommand {
  TappedCommand(const std::string& socket, const Receiver& target, const Words& flags,
                Wiretap::Hook hook)
      : address(target.files.path() / "tap"),
        listener(Endpoint::Unix(address).Listen()),
        ctl(MigrateCommand(socket, address, flags)) {
    Fd to_source = Accept(listener);
    std::filesystem::remove(address);
    std::filesystem::create_symlink(target.address, address);
    tap.emplace(std::move(to_source), Endpoint::Unix(target.address).Connect(), std::move(hook));
  }

  const std::string address;
  const Fd listener;
  Process ctl;
  std::optional<Wiretap> tap;
};

TEST_F(VmmMigrate, APostCopyConnectsAgainByItself) {
  const Scribe source(Scribe::Booting(base + ",ro"), contents);
  ScribesTarget target({"--disk", base});
  TappedCommand command(source.vmm.socket, target.vmm, {"--post-copy", "--max-pause", "0"},
                        Wiretap::At(migration::Kind::kGo, Wiretap::Action::kPassAndCut));
  const Outcome moved = command.ctl.Wait();
  EXPECT_EQ(moved.status, 0);
  EXPECT_THAT(moved.err, HasSubstr("connecting again"));
  target.guest.expected = contents;
  EXPECT_TRUE(target.guest.Agrees());
}

struct VmmMigrateKilled : VmmMigrate {
  using Kind = migration::Kind;
  enum class Victim : uint8_t { kSource, kTarget };

  // The victim dies just before that message is passed on.
  void ExpectAtMostOneCopy(Victim victim, Kind kind, bool post_copy) const {
    SCOPED_TRACE(
        fmt::format("victim {}, message {}", static_cast<int>(victim), static_cast<int>(kind)));
    Scribe source(Scribe::Booting(base + ",overlay"), contents);
    source.Write(8, 8, 2);
    ScribesTarget target({"--disk", base, "--reconnect-time", "0"});
    target.guest.expected = source.expected;
    const pid_t pid =
        victim == Victim::kSource ? source.vmm.process.pid() : target.vmm.process.pid();
    Words flags = {"--reconnect-time", "0"};
    if (post_copy) flags.insert(flags.end(), {"--post-copy", "--max-pause", "0"});

    std::atomic<bool> is_dead = false;
    std::atomic<bool> was_ready = false;
    std::atomic<bool> was_told_to_go = false;
    TappedCommand command(source.vmm.socket, target.vmm, flags, [&](Kind seen, std::string&) {
      was_ready = was_ready || seen == Kind::kReady;
      was_told_to_go = was_told_to_go || seen == Kind::kGo;
      // Last, since the kill ends the command, and the test then reads what was noted.
      if (seen == kind && !is_dead.exchange(true)) KillAndAwait(pid);
      return Wiretap::Action::kPass;
    });
    const bool has_moved = command.ctl.Wait().status == 0;
    ASSERT_TRUE(is_dead);

    if (victim == Victim::kTarget && has_moved) {
      EXPECT_TRUE(was_told_to_go);
      EXPECT_THAT(source.vmm.process.Wait().err, HasSubstr("has moved"));
    } else if (victim == Victim::kTarget) {
      ExpectTheSource(source, /*runs=*/!was_ready);
    } else if (was_told_to_go && (!post_copy || kind == Kind::kDone)) {
      EXPECT_TRUE(target.guest.Agrees(0, 256));
    } else if (was_told_to_go) {
      EXPECT_THAT(target.vmm.process.Wait().err, HasSubstr("memory will never come"));
    } else {
      EXPECT_EQ(target.vmm.process.Wait().status, 1);
    }
  }

  static void KillAndAwait(pid_t pid) {
    kill(pid, SIGKILL);
    siginfo_t ended{};
    waitid(P_PID, pid, &ended, WEXITED | WNOWAIT);
  }

  // After a hand-over that was not seen to its end, it waits for its operator with the guest whole.
  static void ExpectTheSource(Scribe& source, bool runs) {
    if (!runs) {
      EXPECT_THAT(source.vmm.Call("GET", "/").value_or(""), HasSubstr("Paused"));
      EXPECT_THAT(source.vmm.Ctl({"resume"}).err, HasSubstr("take-back"));
      ASSERT_EQ(source.vmm.Ctl({"take-back"}).err, "");
    }
    EXPECT_TRUE(source.Agrees(0, 256));
  }
};

TEST_F(VmmMigrateKilled, EitherEndAtEveryStageLeavesNoSecondCopy) {
  using enum migration::Kind;
  for (const Victim victim : {Victim::kSource, Victim::kTarget}) {
    for (const Kind kind : {kOffer, kPages, kRoundTaken, kState, kReady, kGo, kRunning, kDone}) {
      ExpectAtMostOneCopy(victim, kind, /*post_copy=*/false);
    }
    for (const Kind kind : {kMissing, kReady, kGo, kDone}) {
      ExpectAtMostOneCopy(victim, kind, /*post_copy=*/true);
    }
  }
}

}  // namespace
}  // namespace kvmcore
