#include "console.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <optional>
#include <string>
#include <thread>

#include "terminal.h"

namespace vmm {
namespace {

constexpr char kEscapeKey = 0x1d;  // Ctrl-]
// A terminal is read even while the guest takes nothing, so that the escape key always works.
constexpr size_t kMaxTypeAhead = 1 << 20;

}  // namespace

Console::Console()
    : wake_(eventfd(0, EFD_CLOEXEC)), output_(STDOUT_FILENO, [this] {
        output_failed_ = true;
        Wake();
      }) {}

kvmcore::SerialPeer Console::Peer() {
  return {.on_output = [this](std::string_view output) { output_.Write(output); },
          .on_room = [this] { Wake(); }};
}

void Console::Wake() const { eventfd_write(wake_.get(), 1); }

void Console::ResumeSoon() {
  resume_soon_ = true;
  Wake();
}

absl::StatusOr<kvmcore::StopReason> Console::Attend(kvmcore::Machine& machine,
                                                    const std::function<void()>& stop) {
  if (!wake_) return absl::ResourceExhaustedError("out of file descriptors");
  const bool has_input = !InBackground();
  std::optional<RawTerminal> terminal;
  if (has_input && isatty(STDIN_FILENO) != 0) {
    std::fputs("vmm: Ctrl-] ends the run\n", stderr);
    terminal.emplace();
  }

  run_ended_ = false;
  absl::StatusOr<kvmcore::StopReason> reason;
  std::jthread waiter([&] {
    reason = machine.Wait();
    run_ended_ = true;
    Wake();
  });
  // On this thread, since a new one might have to wait for a vCPU's time slice to end.
  if (ForwardInput(machine, has_input, terminal.has_value())) stop();
  waiter.join();
  return reason;
}

bool Console::ForwardInput(kvmcore::Machine& machine, bool has_input, bool interactive) {
  bool at_end = !has_input;
  while (!run_ended_ && !output_failed_) {
    pending_.erase(0, machine.SendToConsole(pending_));
    const bool want_input = !at_end && (interactive || pending_.empty());
    std::array<pollfd, 2> ready = {
        {{wake_.get(), POLLIN, 0}, {want_input ? STDIN_FILENO : -1, POLLIN, 0}}};
    if (TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), resume_soon_ ? 1000 : -1)) == 0) {
      resume_soon_ = false;
      machine.Resume();
    }
    if (eventfd_t ignored = 0; ready[0].revents != 0) eventfd_read(wake_.get(), &ignored);
    if (ready[1].revents == 0) continue;

    std::array<char, 4096> buffer;
    const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
    at_end = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    const std::string_view input(buffer.data(), std::max<ssize_t>(count, 0));
    if (interactive && input.find(kEscapeKey) != std::string_view::npos) return true;
    if (pending_.size() < kMaxTypeAhead) pending_ += input;
  }
  return output_failed_;
}

}  // namespace vmm
