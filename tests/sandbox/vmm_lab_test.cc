// Sandboxes through `vmm`, with its filter on.
#include <csignal>

#include "support/api.h"
#include "support/network_namespace.h"
#include "support/receiver.h"
#include "support/sandbox_root.h"
#include "support/sockets.h"

namespace kvmcore {
namespace {

std::vector<std::string> ExecIn(const std::string& socket, const std::string& script,
                                std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {VmmPath(), "exec", "--api-sock", socket});
  flags.insert(flags.end(), {"--", "sh", "-c", script});
  return flags;
}

// Starts a `vmm` with --detach, and stops it at the end.
class DetachedVmm {
 public:
  explicit DetachedVmm(std::vector<std::string> command) {
    command.insert(command.begin() + 2, {"--detach", "--api-sock", socket});
    const Outcome started = Execute(command);
    if (started.status != 0) throw std::runtime_error(started.err);
  }
  DetachedVmm(const DetachedVmm&) = delete;
  ~DetachedVmm() { Ctl({"stop"}); }

  Outcome Ctl(std::vector<std::string> words) const {
    words.insert(words.begin(), {VmmPath(), "ctl", "--api-sock", socket});
    return Execute(words);
  }
  std::string Ask(const std::string& script) const {
    const Outcome outcome = Execute(ExecIn(socket, script));
    return outcome.out + outcome.err;
  }

  const ScratchDirectory files;
  const std::string socket = files.path() / "api";
};

TEST(SandboxVmm, RunsOneCommandWithItsStreamsAndShares) {
  const SandboxRoot root;
  const ScratchDirectory in;
  const ScratchDirectory out;
  const Fd input(open(in.Write("a", "typed\n").c_str(), O_RDONLY | O_CLOEXEC));
  constexpr auto kScript =
      "cat - /in/a; echo $A >/out/b; echo bad >&2; mount -o remount,rw /in; touch /in/c 2>&-; exit "
      "3";
  const Outcome outcome = Process(root.Command({"--share", in.path().native() + ":/in,ro",
                                                "--share", out.path().native() + ":/out", "--env",
                                                "A=a b", "--", "sh", "-c", kScript}),
                                  input.get())
                              .Wait();
  EXPECT_EQ(outcome.out, "typed\ntyped\n");
  EXPECT_EQ(outcome.err, "bad\n");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(ReadFile(out.path() / "b"), "a b\n");
  EXPECT_FALSE(exists(in.path() / "c"));
}

TEST(SandboxVmm, LongWhatACommandWritesToPersistentMemoryIsKept) {
  const SandboxRoot root;
  const std::string file = root.files.Write("pmem", std::string(16_MiB, '\0'));
  // While a process holds the device open, closing it elsewhere writes nothing out.
  constexpr auto kScript = "exec 3</dev/pmem0; sleep 1000 >&- 2>&- & echo kept >/dev/pmem0";
  const Outcome outcome = Execute(root.Command({"--pmem", file, "--", "sh", "-ec", kScript}));
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(ReadFile(file).substr(0, 5), "kept\n");
}

TEST(SandboxVmm, LongAnOrdinaryUserSharesEvenFromAGuardedMount) {
  const SandboxRoot root;
  constexpr auto kAsAUser =
      R"(cd "$0"; cp "$1" .; rm images/guest; cp -rL "$2/guest" images; mkdir shared
    chown -R 65534 .; mount -t tmpfs -o nosuid,nodev,mode=777 none shared; chgrp 4242 /dev/kvm; chmod 660 /dev/kvm
    setpriv --reuid 65534 --regid 65534 --groups 4242 ./vmm run --root root --image-dir images \
      --share shared:/ro,ro --share shared:/rw -- sh -c "$3"
    stat -c '%n %u' shared/*)";
  constexpr auto kInTheGuest =
      "exec 2>&-; touch /rw/made; mount -o remount,rw /ro; touch /ro/a; su user -c 'touch /rw/b'; "
      "true";
  const Outcome outcome =
      Execute({"unshare", "--mount", "sh", "-ec", kAsAUser, root.files.path(), VmmPath(),
               SourcePath("build/images/sandbox-" KVMCORE_ARCH), kInTheGuest});
  EXPECT_EQ(outcome.out + outcome.err, "shared/made 65534\n");
}

TEST(SandboxVmm, LongTakesCommandsAfterARestoreAForkAndAMove) {
  const SandboxRoot root;
  const DetachedVmm vmm(root.Command({"--env", "A=1"}));
  EXPECT_EQ(Execute({VmmPath(), "exec", "--api-sock", vmm.socket, "--", "none"}).status, 127);
  EXPECT_EQ(Execute({VmmPath(), "exec", "--api-sock", vmm.socket, "--", "/etc"}).status, 126);
  EXPECT_EQ(Execute(ExecIn(vmm.socket, "sleep 300", {"--timeout", "1s"})).status, 124);
  EXPECT_EQ(Execute(ExecIn(vmm.socket, "tty", {"-t"})).out, "/dev/pts/0\r\n");
  Process interrupted(
      ExecIn(vmm.socket, "trap 'exit 9' TERM; echo ready; while :; do sleep 1; done"));
  interrupted.AwaitOutput("ready");
  kill(interrupted.pid(), SIGTERM);
  EXPECT_EQ(interrupted.Wait().status, 9);

  const std::string job = root.files.Write("job", "echo $A $(hostname) $(pidof tail | wc -w)");
  ASSERT_EQ(Execute({VmmPath(), "cp", "--api-sock", vmm.socket, job, ":/"}).err, "");
  vmm.Ask("tail -f /job >/dev/null & until pidof tail; do :; done");
  const std::string saved = root.files.path() / "saved";
  ASSERT_EQ(vmm.Ctl({"snapshot", saved}).status, 0);
  EXPECT_EQ(Execute({VmmPath(), "restore", saved, "--hostname", "clone", "--", "sh", "/job"}).out,
            "1 clone 1\n");
  EXPECT_EQ(
      Execute({VmmPath(), "fork", "--api-sock", vmm.socket, "-e", "A=2", "--", "sh", "/job"}).out,
      "2 sandbox 1\n");

  EXPECT_EQ(
      Execute({VmmPath(), "restore", saved, "--detach", "--api-sock", saved + ".api", "--", "none"})
          .status,
      127);
  Process stopped({VmmPath(), "restore", saved, "--api-sock", saved + ".api", "--", "sh", "-c",
                   "echo; sleep 300"});
  stopped.AwaitOutput();
  Execute({VmmPath(), "ctl", "--api-sock", saved + ".api", "stop"});
  EXPECT_EQ(stopped.Wait().status, 1);

  // These two convert the image for themselves.
  const std::string other = root.files.path() / "other";
  EXPECT_EQ(Execute({VmmPath(), "restore", saved, "--root", root.root, "--image-dir", other, "--",
                     "sh", "/job"})
                .out,
            "1 sandbox 1\n");
  const Receiver target({"--root", root.root, "--image-dir", other});
  ASSERT_EQ(vmm.Ctl({"migrate", target.address}).err, "");
  EXPECT_EQ(Execute(ExecIn(target.socket, ". /job")).out, "1 sandbox 1\n");
}

TEST(SandboxVmm, LongAShareIsNamedWhereItCannotGo) {
  const SandboxRoot root;
  const std::string share = root.root + ":/mnt";
  const DetachedVmm vmm(root.Command({"--share", share}));
  const Receiver target({});
  const std::string saved = root.files.path() / "saved";
  for (const Outcome& refused :
       {vmm.Ctl({"snapshot", saved}), vmm.Ctl({"migrate", target.address}),
        Execute({VmmPath(), "fork", "--api-sock", vmm.socket}),
        Execute(root.Command({"--share", share, "--memory-limit", "64M"}))}) {
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("the share '" + root.root));
  }
  EXPECT_EQ(vmm.Ask("ls /mnt"), "bin\netc\n");
}

// Gives 192.0.2.7 for any name. RFC 1035, 4.1.
void AnswerNames(const Fd& server) {
  using namespace std::string_literals;
  while (true) {
    std::string message(512, '\0');
    Endpoint caller = Endpoint::Tcp(0);
    const ssize_t size = recvfrom(server.get(), message.data(), message.size(), 0,
                                  &caller.address.any, &caller.size);
    if (size <= 0) return;
    message.resize(size);
    message.replace(2, 6, "\x81\x80\0\1\0\1"s);
    message += "\xc0\x0c\0\1\0\1\0\0\0\1\0\4\xc0\0\2\7"s;
    sendto(server.get(), message.data(), message.size(), 0, &caller.address.any, caller.size);
  }
}

TEST(SandboxVmm, LongANetworkHasNamesAndOnlyItsAllowedPeers) {
  const SandboxRoot root;
  const NetworkNamespace network;
  ASSERT_EQ(Execute({"ip", "address", "add", "192.0.2.7/32", "dev", "lo"}).status, 0);
  const std::array servers = {Endpoint::Tcp(7000, INADDR_ANY).Listen(),
                              Endpoint::Tcp(7001, INADDR_ANY).Listen()};
  const Fd name_server(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Endpoint port_53 = Endpoint::Tcp(53);
  MustSucceed(bind(name_server.get(), &port_53.address.any, port_53.size), "bind");
  const std::jthread answerer([&](const std::stop_token& stop) {
    const std::stop_callback end(stop, [&] { shutdown(name_server.get(), SHUT_RDWR); });
    AnswerNames(name_server);
  });

  // `vmm` gets an /etc of its own, which names that server.
  const ScratchDirectory etc;
  etc.Write("resolv.conf", "nameserver 127.0.0.1\n");
  const auto reached_under = [&](const std::string& flag) {
    constexpr auto kTry =
        "for peer in some.example:7000 some.example:7001 10.0.2.2:7000; do "
        "nc ${peer%:*} ${peer#*:} -e true 2>/dev/null && echo $peer; done";
    std::vector<std::string> command = root.Command({"--net", flag, "--", "sh", "-c", kTry});
    command.insert(command.begin(), {"unshare", "--mount", "sh", "-ec",
                                     R"(mount --bind "$0" /etc; exec "$@")", etc.path()});
    const Outcome outcome = Execute(command);
    return outcome.out + outcome.err;
  };
  EXPECT_EQ(reached_under("user"), "some.example:7000\nsome.example:7001\n");
  EXPECT_EQ(reached_under("user,allow=192.0.2.0/24:7001"), "some.example:7001\n");
  EXPECT_EQ(reached_under("user,allow=10.0.2.2:7000"), "10.0.2.2:7000\n");
}

}  // namespace
}  // namespace kvmcore
