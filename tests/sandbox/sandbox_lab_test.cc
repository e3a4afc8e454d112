// `Sandbox`, on the default guest.
#include "kvmcore/sandbox/sandbox.h"
#include "sandbox/plan.h"
#include "sandbox/wire/protocol.h"
#include "support/sandbox_root.h"
#include "support/snapshots.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using namespace std::chrono_literals;

// Its output and errors, less the last newline.
std::string Ask(Sandbox& box, const std::string& script, const std::string& user = "") {
  const CommandResult result = Must(box.Run({.arguments = {"sh", "-c", script}, .user = user}));
  const std::string text = result.output + result.errors;
  return text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0));
}

int64_t SecondsBehind(Sandbox& box) {
  const int64_t before = std::time(nullptr);
  return before - std::stoll(Ask(box, "date +%s"));
}

constexpr auto kRandomWord = "head -c 16 /dev/urandom | md5sum";
// It answers each call with a number that only its memory holds.
constexpr auto kStartCounter =
    "mkfifo /ask /told; (n=0; while read -r _ </ask; do echo $((n += 1)) >/told; done) &";
constexpr auto kCount = "echo >/ask; cat /told";

TEST(LinuxSandbox, RunsCommandsAndIsForked) {
  const SandboxRoot root;
  create_hard_link(root.files.Write("root/etc/a", "1"), root.files.path() / "root/etc/b");
  SandboxConfig config = root.Config();
  config.environment = {"A=1"};
  config.directory = "/work";
  config.machine.networks = {{}};
  const auto box = Must(Sandbox::Create(config));

  EXPECT_EQ(Ask(*box, "echo $A $PWD $(hostname) $(id -u)"), "1 /work sandbox 0");
  EXPECT_EQ(Ask(*box, "echo $HOME $(id -u) $(id -g) >/dev/stdout", "user"), "/home/user 1000 100");
  EXPECT_EQ(Ask(*box, "echo 2 >/etc/a; cat /etc/b"), "2");
  EXPECT_EQ(ReadFile(root.files.path() / "root/etc/a"), "1");
  EXPECT_EQ(Must(box->Run({.arguments = {"tr", "a", "b"}}, "abc")).output, "bbc");
  EXPECT_EQ(
      Ask(*box,
          "orphan=$(sleep 0.1 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.1; done"),
      "");
  EXPECT_OK(box->machine().ConnectVsock(wire::kAgentPort, 5min));
  EXPECT_THAT(box->machine().ConnectVsock(52, 5min), HasCode(Code::kUnavailable));

  Ask(*box, kStartCounter);
  EXPECT_EQ(Ask(*box, kCount), "1");
  Ask(*box, "date -s 2001-01-01");
  const auto child =
      Must(box->Fork({}, {.hostname = "child", .mac = MacAddress{2, 0, 0, 0, 0, 9}}));
  EXPECT_LE(SecondsBehind(*child), 2);
  EXPECT_EQ(Ask(*child, "hostname; cat /sys/class/net/eth0/address"), "child\n02:00:00:00:00:09");
  EXPECT_EQ(Ask(*child, kCount), "2");
  EXPECT_EQ(Ask(*box, kCount), "2");

  Ask(*child, "mkdir out; echo $A >out/a");
  ASSERT_OK(child->CopyOut("out", root.files.path()));
  EXPECT_EQ(ReadFile(root.files.path() / "out/a"), "1\n");
  EXPECT_THAT(box->CopyOut("out", root.files.path()), HasCode(Code::kNotFound));
}

TEST(LinuxSandbox, LongClonesDifferEvenWhereTheKernelDoesNotReseed) {
  const SandboxRoot root;
  SandboxConfig config = root.Config();
  config.machine.cmdline =
      QuietBoot() + "module_blacklist=vmgenid initcall_blacklist=vmgenid_plaform_driver_init";
  config.machine.memory_limit = 96_MiB;
  auto box = Must(Sandbox::Create(config));
  ASSERT_EQ(Ask(*box, "ls -d /sys/bus/*/drivers/vmgenid 2>&-"), "");
  Ask(*box, kStartCounter);
  Ask(*box, kRandomWord);
  const auto cut_off = Must(box->Start({.arguments = {"sh", "-c", "cat; touch /went-on"}}));
  const SnapshotShelf shelf;
  ASSERT_OK(box->machine().Save(shelf["saved"]));

  const Snapshot saved = Must(Snapshot::Open(shelf["saved"]));
  std::set<std::string> words;
  for (int i = 0; i < 2; ++i) {
    const auto clone = Must(Sandbox::Adopt(Must(Machine::Restore(saved, saved.config()))));
    words.insert(Ask(*clone, kRandomWord));
    EXPECT_EQ(Ask(*clone, kCount), "1");
    EXPECT_EQ(Ask(*clone, "until [ -e /went-on ]; do sleep 0.1; done"), "");
    EXPECT_EQ(Ask(*clone, "dmesg | grep -c 'virtual machine fork'"), "0");
  }
  EXPECT_EQ(words.size(), 2);
}

TEST(LinuxSandbox, LongOneThatHasMovedIsKeptWhateverIdentityItIsGiven) {
  const SandboxRoot root;
  const auto source = Must(Sandbox::Create(root.Config()));
  Ask(*source, "echo kept >/a");
  std::vector<absl::Status> warnings;
  MachineConfig host = {.on_warning = [&](const absl::Status& why) { warnings.push_back(why); }};
  ASSERT_OK(sandbox::PutRootDisksFirst(root.Config(), host));

  SocketPair ends;
  const std::jthread mover([&] { EXPECT_OK(source->machine().Migrate(std::move(ends.one), {})); });
  auto arrived = Must(Machine::Receive(std::move(ends.other), host, {}));
  const auto box = Must(Sandbox::Adopt(std::move(arrived), {.hostname = "my box"}));
  EXPECT_EQ(Ask(*box, "hostname; cat /a"), "sandbox\nkept");
  EXPECT_THAT(warnings, testing::ElementsAre(FailsWith("'my box'")));
}

TEST(LinuxSandbox, LongItsIdleMemoryIsSmall) {
  const SandboxRoot root;
  SandboxConfig config = root.Config();
  config.machine.memory = MachineConfig().memory;
  const auto box = Must(Sandbox::Create(config));
  const auto kibibytes = [&](const std::string& field, const std::string& file) {
    return 1_KiB *
           std::stoull(Ask(*box, fmt::format("awk '/^{}:/ {{ print $2 }}' {}", field, file)));
  };
  const uint64_t agent = kibibytes("VmRSS", "/proc/1/status");
  const uint64_t used = config.machine.memory - kibibytes("MemFree", "/proc/meminfo");
  fmt::print("An idle guest of {} uses {}, and its agent {}\n", FormatSize(config.machine.memory),
             FormatSize(used), FormatSize(agent));
  EXPECT_LT(agent, 2_MiB);
  EXPECT_LT(used, 128_MiB);
}

TEST(LinuxSandbox, LongADiskImageIsItsRootAndStaysAsItWas) {
  const SandboxRoot root;
  SandboxConfig config = root.Config();
  config.root = root.files.path() / "root.img";
  ASSERT_EQ(Execute({"mkfs.ext4", "-q", "-d", root.root, config.root, "32M"}).status, 0);
  const std::string before = ReadFile(config.root);
  EXPECT_EQ(Ask(*Must(Sandbox::Create(config)), "echo 1 >/a; sync; cat /a"), "1");
  EXPECT_TRUE(ReadFile(config.root) == before);

  config.root =
      root.files.Write("blank.img", std::string(510, '\0') + "\x55\xaa" + std::string(3584, '\0'));
  EXPECT_THAT(Sandbox::Create(config), FailsWith("no root file system"));
}

}  // namespace
}  // namespace kvmcore
