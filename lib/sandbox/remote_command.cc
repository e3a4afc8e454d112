#include "sandbox/remote_command.h"

#include <atomic>
#include <csignal>

#include "base/event.h"
#include "base/mutex.h"
#include "sandbox/agent_line.h"

namespace kvmcore::sandbox {
namespace {

using Clock = std::chrono::steady_clock;
using wire::Fields;
using wire::Kind;

// The guest keeps a command's time. We wait this much longer, in case it does not.
constexpr std::chrono::seconds kTimeoutGrace(10);
// The agent always reads on, so only a guest that is paused or broken takes this long.
constexpr std::chrono::seconds kTimeToSendAKill(1);

Fields RequestFor(const Command& command) {
  Fields request = NewRequest();
  request.AddEach("argument", command.arguments).AddEach("variable", command.environment);
  if (!command.user.empty()) request.Add("user", command.user);
  if (!command.directory.empty()) request.Add("directory", command.directory);
  if (command.terminal)
    request.Add("rows", command.terminal->rows).Add("columns", command.terminal->columns);
  return request.Add("timeout", command.timeout.count());
}

class RemoteCommand final : public RunningCommand {
 public:
  RemoteCommand(Fd socket, Clock::time_point deadline, int stopped)
      : deadline_(deadline),
        stopped_(stopped),
        line_(std::move(socket), WaitUntil([this] { return deadline_; }, stopped)) {}

  absl::Status Start(const Command& command) {
    RETURN_IF_ERROR(has_more_to_send_.status());
    line_.Send(Kind::kExecute, RequestFor(command));
    Expect(line_, Kind::kAccepted);
    const bool has_timeout = command.timeout.count() > 0;
    deadline_ =
        has_timeout ? DeadlineAfter(command.timeout) + kTimeoutGrace : Clock::time_point::max();
    return absl::OkStatus();
  }

  absl::StatusOr<CommandEnd> Wait(const CommandStreams& streams) override {
    streams_ = streams;
    if (streams_.input < 0) Tell(Kind::kEndOfInput);
    return Catching([this]() -> absl::StatusOr<CommandEnd> {
      while (!end_) {
        const absl::Status turn = Turn();
        if (absl::IsDeadlineExceeded(turn)) return GiveUp();
        RETURN_IF_ERROR(turn);
      }
      return *end_;
    });
  }

  void Signal(int signal) override {
    TellFromAnyThread(Kind::kSignal, Fields().Add("signal", signal));
    if (signal == SIGKILL) FlushForAWhile();  // The caller may hang up next.
  }
  void Resize(TerminalSize size) override {
    TellFromAnyThread(Kind::kResize, Fields().Add("rows", size.rows).Add("columns", size.columns));
  }

 private:
  // If the agent has gone, what it sent last will say why.
  void Tell(Kind kind, std::string_view body = {}) try {
    const MutexLock lock(sending_);
    if (can_send_) line_.Queue(kind, body);
  } catch (const wire::Error&) {
    can_send_ = false;
  }

  void TellFromAnyThread(Kind kind, const Fields& fields) {
    Tell(kind, fields.bytes());
    has_more_to_send_.Signal();
  }

  // Returns whether some is still queued.
  bool Flush() try {
    const MutexLock lock(sending_);
    if (can_send_) line_.Flush();
    return can_send_ && line_.has_queued();
  } catch (const wire::Error&) {
    can_send_ = false;
    return false;
  }

  void FlushForAWhile() {
    const Clock::time_point deadline = DeadlineAfter(kTimeToSendAKill);
    std::array<pollfd, 1> room = {{{line_.fd(), POLLOUT, 0}}};
    while (Flush() && AwaitGuest(room, deadline, /*stopped=*/-1).ok()) {
    }
  }

  absl::Status Turn() {
    const bool is_backed_up = Flush();
    const bool wants_input = can_send_ && !is_backed_up && room_ != 0;
    std::array<pollfd, 3> ready = {
        {{line_.fd(), static_cast<int16_t>(is_backed_up ? POLLIN | POLLOUT : POLLIN), 0},
         {wants_input ? streams_.input : -1, POLLIN, 0},
         {has_more_to_send_.fd(), POLLIN, 0}}};
    RETURN_IF_ERROR(AwaitGuest(ready, deadline_, stopped_));
    if (ready[2].revents != 0) has_more_to_send_.Clear();
    if (ready[1].revents != 0) RETURN_IF_ERROR(PassInput());
    if (ready[0].revents == 0) return absl::OkStatus();
    if (const std::optional<wire::Frame> frame = line_.TryToReceive())
      Take(wire::ThrowIfFailed(*frame));
    return absl::OkStatus();
  }

  absl::Status PassInput() {
    input_.resize(wire::kDataSize);
    const ssize_t count = read(streams_.input, input_.data(), std::min(input_.size(), room_));
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return absl::OkStatus();
    // A terminal that has hung up gives an I/O error, and that is only its end.
    if (count < 0 && errno != EIO) return ErrnoError("cannot read the command's input");
    if (count <= 0) {
      streams_.input = -1;
      Tell(Kind::kEndOfInput);
      return absl::OkStatus();
    }
    room_ -= count;
    Tell(Kind::kInput, std::string_view(input_).substr(0, count));
    return absl::OkStatus();
  }

  void Take(const wire::Frame& frame) {
    if (frame.kind == Kind::kOutput) {
      Deliver(frame.body, streams_.on_output, STDOUT_FILENO);
    } else if (frame.kind == Kind::kErrors) {
      Deliver(frame.body, streams_.on_errors, STDERR_FILENO);
    } else if (frame.kind == Kind::kRoom) {
      const int64_t bytes = frame.fields().Number("bytes").value_or(-1);
      if (bytes < 0 || std::cmp_greater(bytes, wire::kInputWindow - room_)) wire::ThrowBadMessage();
      room_ += bytes;
    } else if (frame.kind == Kind::kDone) {
      const int64_t status = frame.fields().Number("status").value_or(-1);
      if (status < 0 || status > UINT8_MAX) wire::ThrowBadMessage();
      end_ = {.status = static_cast<int>(status),
              .timed_out = frame.fields().Number("timed-out") == 1};
    } else {
      wire::ThrowBadMessage();
    }
  }

  // The time that the caller's reader takes is not the guest's fault.
  void Deliver(std::string_view bytes, std::function<bool(std::string_view)>& reader, int stream) {
    if (!reader) return;
    const Clock::time_point start = Clock::now();
    const bool wants_more = reader(bytes);
    if (deadline_ != Clock::time_point::max()) deadline_ += Clock::now() - start;
    if (wants_more) return;
    reader = nullptr;
    Tell(Kind::kCloseOutput, Fields().Add("stream", stream).bytes());
  }

  CommandEnd GiveUp() {
    constexpr int kSignalled = 128;
    Signal(SIGKILL);
    return {.status = kSignalled + SIGKILL, .timed_out = true};
  }

  Clock::time_point deadline_;
  const int stopped_;
  Mutex sending_;
  wire::Line line_;
  std::atomic<bool> can_send_ = true;
  const Event has_more_to_send_;

  // These belong to the thread that waits.
  CommandStreams streams_;
  std::string input_;
  size_t room_ = wire::kInputWindow;
  std::optional<CommandEnd> end_;
};

}  // namespace

std::chrono::milliseconds PatienceToStart(const Command& command) {
  if (command.timeout.count() <= 0 || command.timeout > kAgentPatience) return kAgentPatience;
  return command.timeout + kTimeoutGrace;
}

absl::Status CheckEnvironment(const std::vector<std::string>& environment) {
  for (const std::string& variable : environment) {
    const size_t equals = variable.find('=');
    if (equals != std::string::npos && equals != 0) continue;
    return InvalidArgument("a variable is given as NAME=VALUE, and {} is not", Quote(variable));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<RunningCommand>> StartRemoteCommand(Fd socket,
                                                                   const Command& command,
                                                                   Clock::time_point deadline,
                                                                   int stopped) {
  RETURN_IF_ERROR(CheckEnvironment(command.environment));
  auto remote = std::make_unique<RemoteCommand>(std::move(socket), deadline, stopped);
  absl::Status started = Catching([&] { return remote->Start(command); });
  if (started.ok()) return remote;

  // The request may still arrive, and nobody would attend its command.
  const bool was_given_up = absl::IsAborted(started) || absl::IsDeadlineExceeded(started);
  if (was_given_up) remote->Signal(SIGKILL);
  return started;
}

}  // namespace kvmcore::sandbox
