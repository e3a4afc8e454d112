#include "command.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include <csignal>
#include <deque>
#include <memory>
#include <tuple>
#include <utility>

#include "child.h"
#include "system.h"

namespace agent {
namespace {

using wire::Fields;
using wire::Kind;

Fd WatchChildren() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  return Fd(Check(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch a process"));
}

// Empty for no time.
Fd StartTimer(int64_t milliseconds) {
  if (milliseconds <= 0) return {};
  Fd timer(Check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer"));
  itimerspec time{};
  time.it_value = {.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1'000'000};
  Check(timerfd_settime(timer.get(), 0, &time, nullptr), "cannot set a timer");
  return timer;
}

class Attendant {
 public:
  Attendant(wire::Line& line, const Fields& request)
      : timer_(StartTimer(request.Number("timeout").value_or(0))),
        child_(Child::Start(request)),
        line_(std::move(line)) {}

  void Attend() {
    Tell(Kind::kAccepted, Fields().Add("version", wire::kVersion).bytes());
    while (!has_ended_ || line_ || child_.outputs[0] || child_.outputs[1]) {
      try {
        Turn();
      } catch (const wire::Error&) {
        LoseTheHost();
      }
    }
  }

 private:
  void Tell(Kind kind, std::string_view body) try {
    if (line_ && host_listens_) line_->Queue(kind, body);
  } catch (const wire::Error&) {
    host_listens_ = false;
  }

  void Flush() try {
    if (line_ && host_listens_) line_->Flush();
  } catch (const wire::Error&) {
    host_listens_ = false;
  }

  bool IsBackedUp() const { return line_ && host_listens_ && line_->has_queued(); }

  void LoseTheHost() {
    line_.reset();
    input_has_ended_ = true;
  }

  // Output is read only while the host keeps up with it.
  void Turn() {
    const bool is_backed_up = IsBackedUp();
    const auto wanted = [](bool is_wanted, int fd, int16_t events) {
      return pollfd{.fd = is_wanted ? fd : -1, .events = events, .revents = 0};
    };
    std::array ready = {
        wanted(!is_backed_up, child_.outputs[0].get(), POLLIN),
        wanted(!is_backed_up, child_.outputs[1].get(), POLLIN),
        wanted(true, line_ ? line_->fd() : -1, is_backed_up ? POLLIN | POLLOUT : POLLIN),
        wanted(!input_.empty(), child_.input.get(), POLLOUT),
        wanted(!has_ended_, timer_.get(), POLLIN),
        wanted(!has_ended_, children_.get(), POLLIN)};
    const bool is_at_the_end = input_.empty() && input_has_ended_;
    if (is_at_the_end && !child_.has_terminal) child_.input = Fd();
    const bool owes_an_end = is_at_the_end && child_.input;
    if (poll(ready.data(), ready.size(), owes_an_end ? kQuietMilliseconds : -1) == 0) TypeTheEnd();
    const auto& [output, errors, host, room, timer, exit] = ready;

    if (output.revents != 0) PassOutput(0, wire::kDataSize);
    if (errors.revents != 0) PassOutput(1, wire::kDataSize);
    if (timer.revents != 0) TimeOut();
    if (exit.revents != 0) CheckForEnd();
    if (host.revents != 0) HearTheHost();
    if (host.revents != 0 || room.revents != 0) PassInput();
    if (has_ended_ && !IsBackedUp()) LoseTheHost();
  }

  void HearTheHost() {
    Flush();
    while (const std::optional<wire::Frame> frame = line_ ? line_->TryToReceive() : std::nullopt) {
      const auto number = [&](const char* key) { return frame->fields().Number(key).value_or(0); };
      if (frame->kind == Kind::kInput) TakeInput(frame->body);
      if (frame->kind == Kind::kEndOfInput) input_has_ended_ = true;
      if (frame->kind == Kind::kSignal && !has_ended_)
        child_.Signal(static_cast<int>(number("signal")));
      if (frame->kind == Kind::kResize) child_.Resize(frame->fields());
      if (frame->kind == Kind::kCloseOutput) CloseOutput(number("stream") == STDERR_FILENO ? 1 : 0);
    }
  }

  void CloseOutput(size_t index) {
    child_.outputs[index] = Fd();
    if (child_.has_terminal) child_.input = Fd();  // It hangs up.
  }

  // Mostly the pipe has room, and nothing needs to be kept.
  void TakeInput(std::string_view bytes) {
    if (bytes.empty() || !child_.input) return;

    if (input_.empty()) bytes.remove_prefix(WriteInput(bytes));
    if (!bytes.empty()) input_.emplace_back(bytes);
  }

  void PassInput() {
    while (!input_.empty()) {
      input_.front().erase(0, WriteInput(input_.front()));
      if (!input_.front().empty() && child_.input) break;
      input_.pop_front();
    }
    if (taken_ < wire::kInputWindow / 4 || has_ended_) return;
    Tell(Kind::kRoom,
         Fields().Add("bytes", static_cast<int64_t>(std::exchange(taken_, 0))).bytes());
  }

  // If the command reads no more, the host gets no room, and so stops sending.
  size_t WriteInput(std::string_view bytes) {
    const ssize_t count = write(child_.input.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN) child_.input = Fd();
    if (count < 0) return 0;
    taken_ += count;
    if (std::cmp_equal(count, kUsualPipeSize)) Widen(child_.input);
    return count;
  }

  // Only a pipe that has filled up is made larger, since that takes time and memory.
  static void Widen(const Fd& pipe) { fcntl(pipe.get(), F_SETPIPE_SZ, 4 * wire::kDataSize); }

  // A terminal has no end but Ctrl-D. One may only finish a line, or be lost when the program
  // changes the terminal's mode, so it is typed whenever the program falls quiet.
  void TypeTheEnd() const { std::ignore = write(child_.input.get(), "\x04", 1); }

  // Returns how much there was.
  size_t PassOutput(size_t index, size_t most) {
    Fd& stream = child_.outputs[index];
    const ssize_t count = read(stream.get(), buffer_->data(), std::min(most, buffer_->size()));
    if (count == 0 || (count < 0 && errno != EAGAIN)) stream = Fd();
    if (count <= 0) return 0;
    if (std::cmp_equal(count, kUsualPipeSize)) Widen(stream);
    if (!has_ended_)
      Tell(index == 0 ? Kind::kOutput : Kind::kErrors,
           {buffer_->data(), static_cast<size_t>(count)});
    return count;
  }

  void TimeOut() {
    timer_ = Fd();
    has_timed_out_ = true;
    child_.Signal(SIGKILL);
  }

  // What it left in the background may write for ever, so only what is there by now is passed on.
  void PassLastOutput(size_t index) {
    int left = wire::kInputWindow;  // A terminal does not tell how much it has.
    if (!child_.has_terminal) ioctl(child_.outputs[index].get(), FIONREAD, &left);
    for (size_t count = 1; left > 0 && count != 0; left -= static_cast<int>(count)) {
      count = PassOutput(index, left);
    }
  }

  void CheckForEnd() {
    signalfd_siginfo ignored{};
    std::ignore = read(children_.get(), &ignored, sizeof(ignored));
    int status = 0;
    if (waitpid(child_.pid, &status, WNOHANG) != child_.pid) return;
    PassLastOutput(0);
    PassLastOutput(1);

    constexpr int kSignalled = 128;
    Fields end;
    end.Add("status", WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status));
    end.Add("timed-out", has_timed_out_ && WIFSIGNALED(status) ? 1 : 0);
    Tell(Kind::kDone, end.bytes());
    has_ended_ = true;
    input_.clear();
    child_.input = Fd();
  }

  static constexpr int kQuietMilliseconds = 100;
  static constexpr size_t kUsualPipeSize = size_t{64} << 10;
  using Buffer = std::array<char, wire::kDataSize>;

  const Fd children_ = WatchChildren();
  Fd timer_;
  Child child_;
  std::optional<wire::Line> line_;
  // A host that has hung up is still heard to the end, since its last word may be a signal.
  bool host_listens_ = true;
  const std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();

  std::deque<std::string> input_;  // What the command has yet to take.
  size_t taken_ = 0;               // Since the host was last told.

  bool input_has_ended_ = false;
  bool has_timed_out_ = false;
  bool has_ended_ = false;
};

}  // namespace

void RunCommand(wire::Line& line, const Fields& request) { Attendant(line, request).Attend(); }

}  // namespace agent
