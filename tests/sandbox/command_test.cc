// Commands through the agent, which here runs on the host.
#include <csignal>
#include <future>
#include <random>

#include "base/await.h"
#include "base/event.h"
#include "machine/vsock_call.h"
#include "sandbox/remote_command.h"
#include "sandbox/wire/failure.h"
#include "support/host_agent.h"
#include "support/pipe.h"
#include "support/scripted_agent.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace kvmcore::sandbox {
namespace {

using namespace std::chrono_literals;

Command Shell(const std::string& script) { return {.arguments = {"sh", "-c", script}}; }

std::function<bool(std::string_view)> AppendTo(std::string& text) {
  return [&text](std::string_view more) { return !text.append(more).empty(); };
}

// A process that has ended has no program, whether or not it has been reaped.
bool HasEnded(pid_t pid) { return access(fmt::format("/proc/{}/exe", pid).c_str(), F_OK) != 0; }

class AgentCommand : public testing::Test {
 protected:
  CommandResult Run(const Command& command, const std::string& input = "") const {
    const ScratchDirectory own;
    const Fd file(open(own.Write("input", input).c_str(), O_RDONLY | O_CLOEXEC));
    CommandResult result;
    result.end = Must(Start(command)->Wait({.input = file.get(),
                                            .on_output = AppendTo(result.output),
                                            .on_errors = AppendTo(result.errors)}));
    return result;
  }
  std::unique_ptr<RunningCommand> Start(const Command& command) const {
    return Must(agent_.client().Start(command));
  }
  std::string PathOf(const std::string& name) const { return files_.path() / name; }
  bool Appears(const std::string& name) const {
    return Eventually([&] { return std::filesystem::exists(PathOf(name)); });
  }

  const ScratchDirectory files_;
  const HostAgent agent_;
};

TEST_F(AgentCommand, KeepsItsStreamsApartAndGivesItsStatus) {
  const CommandResult result = Run(Shell("cat; echo bad >&2; exit 7"), std::string("a\0\xff", 3));
  EXPECT_EQ(result.output, std::string("a\0\xff", 3));
  EXPECT_EQ(result.errors, "bad\n");
  EXPECT_EQ(result.end.status, 7);
  EXPECT_EQ(Run(Shell("kill -TERM $$")).end.status, 128 + SIGTERM);
}

TEST_F(AgentCommand, WordsStayText) {
  const std::string word = "it's \"$(x)\" `y` \\ * a=b\n\xff";
  EXPECT_EQ(Run({.arguments = {"printf", "%s|", word, "", "--"}}).output, word + "||--|");
  EXPECT_EQ(Run({.arguments = {"printenv", "A"}, .environment = {"A=1", "A=" + word}}).output,
            word + "\n");
}

TEST_F(AgentCommand, TheSandboxesDefaultsHoldUnlessItHasItsOwn) {
  ASSERT_OK(agent_.client().SetUp(wire::Fields()
                                      .Add("variable", "A=1")
                                      .Add("variable", "B=2")
                                      .Add("directory", PathOf("a/b").substr(1))));
  Command command = Shell("echo $A $B $PWD");
  EXPECT_EQ(Run(command).output, "1 2 " + PathOf("a/b") + "\n");
  command.environment = {"B=3"};
  command.directory = "..";
  EXPECT_EQ(Run(command).output, "1 3 " + PathOf("a") + "\n");
}

TEST_F(AgentCommand, OneThatCannotStartSaysWhy) {
  const auto start = [&](const Command& command) {
    return agent_.client().Start(command).status();
  };
  EXPECT_THAT(start({.arguments = {"no-such"}}), FailsAs(Code::kNotFound, "'no-such'"));
  EXPECT_THAT(start({.arguments = {files_.Write("text", "")}}), HasCode(Code::kPermissionDenied));
  EXPECT_THAT(start({.arguments = {}}), HasCode(Code::kInvalidArgument));
  EXPECT_THAT(start({.arguments = {"true"}, .user = "no-one"}), FailsWith("'no-one'"));
  EXPECT_THAT(start({.arguments = {"true"}, .directory = "/none"}),
              FailsAs(Code::kInvalidArgument, "'/none'"));
  EXPECT_THAT(start({.arguments = {"true"}, .environment = {"A"}}), FailsWith("NAME=VALUE"));
  EXPECT_THAT(start({.arguments = {std::string("a\0b", 3)}}), FailsWith("NUL"));
  EXPECT_THAT(start({.arguments = {"true", std::string(4_MiB, 'a')}}), FailsWith("4 MiB"));
}

TEST_F(AgentCommand, ManyStreamAtOnce) {
  std::vector<std::future<bool>> unchanged(16);
  for (size_t seed = 0; seed < unchanged.size(); ++seed) {
    unchanged[seed] = std::async(std::launch::async, [this, seed] {
      std::string input(seed * 200'003, '\0');
      std::ranges::generate(input, std::minstd_rand(seed));
      return Run({.arguments = {"cat"}}, input).output == input;
    });
  }
  for (std::future<bool>& one : unchanged) EXPECT_TRUE(one.get());
}

TEST_F(AgentCommand, WaitsForASlowReader) {
  const auto running = Start(Shell("head -c 64M /dev/zero; touch " + PathOf("written")));
  std::this_thread::sleep_for(300ms);
  EXPECT_FALSE(std::filesystem::exists(PathOf("written")));

  uint64_t bytes = 0;
  const auto count = [&](std::string_view more) { return (bytes += more.size()) != 0; };
  EXPECT_EQ(Must(running->Wait({.on_output = count})).status, 0);
  EXPECT_EQ(bytes, 64_MiB);
}

TEST_F(AgentCommand, InputThatItDoesNotReadIsLeftAndHoldsUpNoSignal) {
  const Fd input(open(files_.Write("input", std::string(16_MiB, 'a')).c_str(), O_RDONLY));
  const auto taken = [&] { return static_cast<uint64_t>(lseek(input.get(), 0, SEEK_CUR)); };
  const auto running = Start({.arguments = {"sleep", "300"}});
  const std::jthread interrupter([&] {
    EXPECT_TRUE(Eventually([&] { return taken() >= wire::kInputWindow; }));
    Dawdle();
    running->Signal(SIGTERM);
  });
  EXPECT_EQ(Must(running->Wait({.input = input.get()})).status, 128 + SIGTERM);
  EXPECT_LT(taken(), 2 * wire::kInputWindow);
}

TEST_F(AgentCommand, AReaderThatLeavesBreaksItsPipe) {
  const auto leave = [](std::string_view) { return false; };
  EXPECT_EQ(Must(Start({.arguments = {"yes"}})->Wait({.on_output = leave})).status, 128 + SIGPIPE);
}

TEST_F(AgentCommand, ATimeoutKillsItsWholeGroup) {
  Command command = Shell("trap '' TERM; sleep 300 & echo $!; wait");
  command.timeout = 2s;
  const CommandResult result = Run(command);
  EXPECT_TRUE(result.end.timed_out);
  EXPECT_EQ(result.end.status, 128 + SIGKILL);
  EXPECT_TRUE(Eventually([&] { return HasEnded(std::stoi(result.output)); }));
  EXPECT_FALSE(Run({.arguments = {"true"}, .timeout = 5min}).end.timed_out);
}

TEST_F(AgentCommand, ItEndsBeforeWhatItLeftInTheBackground) {
  const std::string later = fmt::format("until [ -e {} ]; do sleep 0.01; done; echo late; touch {}",
                                        PathOf("go"), PathOf("done"));
  EXPECT_EQ(Run(Shell("(" + later + ") & echo early")).output, "early\n");
  files_.Write("go", "");
  EXPECT_TRUE(Appears("done"));
}

TEST_F(AgentCommand, ItLivesOnWithoutItsConnection) {
  Start(Shell("cat; head -c 8M /dev/zero && touch " + PathOf("done"))).reset();
  EXPECT_TRUE(Appears("done"));
}

TEST_F(AgentCommand, AKillJustBeforeHangingUpReachesOneThatIsWriting) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const std::string name = fmt::format("pid{}", attempt);
    auto running = Start(Shell(fmt::format("echo $$ >{0}~; mv {0}~ {0}; exec yes", PathOf(name))));
    ASSERT_TRUE(Appears(name));
    Dawdle();
    running->Signal(SIGKILL);
    running.reset();
    const pid_t pid = std::stoi(ReadFile(PathOf(name)));
    const bool has_ended = Eventually([&] { return HasEnded(pid); });
    if (!has_ended) kill(pid, SIGKILL);
    ASSERT_TRUE(has_ended);
  }
}

TEST_F(AgentCommand, ATerminalHasItsSizeAndItsKeys) {
  Command command = Shell("stty size; read -r line; stty size; echo bad >&2; exec cat");
  command.terminal = {.rows = 30, .columns = 100};
  const Pipe keys;
  const auto running = Start(command);
  std::string screen;
  const auto type = [&](std::string_view more) {
    screen += more;
    if (screen == "30 100\r\n") {
      running->Resize({.rows = 5, .columns = 6});
      keys.Write("go\n");
    }
    if (screen.ends_with("bad\r\n")) keys.Write("\x03");
    return true;
  };
  EXPECT_EQ(Must(running->Wait({.input = keys.reader.get(), .on_output = type})).status,
            128 + SIGINT);
  EXPECT_THAT(screen, testing::StartsWith("30 100\r\ngo\r\n5 6\r\nbad\r\n"));

  EXPECT_THAT(Run({.arguments = {"wc", "-c"}, .terminal = TerminalSize()}, "no newline").output,
              testing::EndsWith("10\r\n"));
  EXPECT_EQ(Run({.arguments = {"bash", "--norc"},
                 .environment = {"HISTFILE="},
                 .terminal = TerminalSize(),
                 .timeout = 1min})
                .end.status,
            0);
}

TEST_F(AgentCommand, AnotherVersionIsRefused) {
  Fd socket = Must(agent_.Dial());
  ASSERT_OK(AwaitVsockAnswer(socket, std::chrono::steady_clock::now() + 1min, /*stopped=*/-1));
  wire::Line line(std::move(socket));
  line.Send(wire::Kind::kExecute, wire::Fields().Add("version", 2).Add("argument", "true"));
  const wire::Frame answer = line.Receive();
  EXPECT_EQ(answer.kind, wire::Kind::kFailed);
  EXPECT_THAT(answer.fields().Text("message"), HasSubstr("version 1"));
}

// The test stands in for an agent that is slow to read.
class SlowAgent : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<RunningCommand>> Start() {
    return StartRemoteCommand(std::move(ends_.one), {.arguments = {"cat"}}, DeadlineAfter(1min),
                              cancelled_.fd());
  }
  // It throws if the line ends first.
  int64_t NextSignal() {
    wire::Frame frame = agent_.Receive();
    while (frame.kind != wire::Kind::kSignal) frame = agent_.Receive();
    return frame.fields().Number("signal").value_or(0);
  }

  SocketPair ends_;
  wire::Line agent_{std::move(ends_.other)};
  const Event cancelled_;
};

TEST_F(SlowAgent, HearsAKillThatWasQueuedBehindInput) {
  agent_.Send(wire::Kind::kAccepted);
  auto running = Must(Start());
  const Fd endless(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  cancelled_.Signal();  // It takes effect once the socket is full.
  ASSERT_THAT(running->Wait({.input = endless.get()}), HasCode(Code::kAborted));
  const std::jthread leaver([&] {
    running->Signal(SIGKILL);
    running.reset();
  });
  Dawdle();
  EXPECT_EQ(NextSignal(), SIGKILL);
}

TEST_F(SlowAgent, IsToldToKillACommandWhoseStartWasCancelled) {
  cancelled_.Signal();
  EXPECT_THAT(Start(), HasCode(Code::kAborted));
  EXPECT_EQ(NextSignal(), SIGKILL);
}

TEST(LyingAgent, CannotMakeACommandMisbehave) {
  using wire::Kind;
  const auto wait = [](const std::string& answer) {
    ScriptedAgent agent(FrameOf(Kind::kAccepted) + answer);
    return Must(agent.client().Start({.arguments = {"true"}}))->Wait({}).status();
  };
  EXPECT_OK(wait(FrameOf(Kind::kDone, "status=255")));
  EXPECT_THAT(wait(""), HasCode(Code::kUnavailable));
  for (const std::string& lie :
       {FrameOf(Kind::kDone, "status=256"), FrameOf(Kind::kDone), FrameOf(Kind::kRoom, "bytes=1"),
        FrameOf(Kind::kFile), FrameOf(Kind::kOutput).replace(4, 4, "\xff\xff\xff\xff")}) {
    EXPECT_THAT(wait(lie), HasCode(Code::kFailedPrecondition));
  }
  EXPECT_EQ(wait(FrameOf(Kind::kFailed, "message=a\x1b[2J\n")).message(), "a?[2J?");
}

}  // namespace
}  // namespace kvmcore::sandbox
