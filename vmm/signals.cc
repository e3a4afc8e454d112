#include "signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <tuple>
#include <utility>

#include "kvmcore/base/fd.h"

namespace vmm {
namespace {

std::atomic<int> bus_errors = -1;  // An eventfd. A signal handler has no other way to reach it.

void HoldThreadAtBusError(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR && eventfd_write(bus_errors, 1) == 0) {
    while (true) poll(nullptr, 0, -1);
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace

void ReportForbiddenCalls() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int /*signal*/, siginfo_t* call, void* /*context*/) {
    std::array<char, 16> digits{};
    const char* end = std::to_chars(digits.begin(), digits.end(), call->si_syscall).ptr;
    for (const std::string_view part : std::initializer_list<std::string_view>{
             "vmm: the seccomp filter stopped system call ",
             {digits.data(), end},
             "; if the guest is trusted, --no-seccomp runs without it\n"}) {
      std::ignore = write(STDERR_FILENO, part.data(), part.size());
    }
    std::abort();
  };
  sigaction(SIGSYS, &action, nullptr);
}

EndSignals::EndSignals() {
  sigemptyset(&signals_);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals_, signal);  // As under nohup.
  }
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);

  bus_errors = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = HoldThreadAtBusError;
  sigaction(SIGBUS, &action, nullptr);
}

void EndSignals::DieOfInterruption() const {
  if (caught_ != SIGINT && caught_ != SIGHUP) return;
  raise(caught_);
  pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  _exit(128 + caught_);  // Process 1, as in a jail, outlives it.
}

std::jthread EndSignals::Watch(const std::function<void()>& stop,
                               const std::function<bool(int)>& pass_on, int lifeline) {
  return std::jthread([this, stop, pass_on, lifeline](const std::stop_token& token) {
    const kvmcore::Fd signals(signalfd(-1, &signals_, SFD_CLOEXEC | SFD_NONBLOCK));
    const kvmcore::Fd ended(eventfd(0, EFD_CLOEXEC));
    const std::stop_callback on_end(token, [&] { eventfd_write(ended.get(), 1); });
    std::array<pollfd, 4> ready = {{{signals.get(), POLLIN, 0},
                                    {ended.get(), POLLIN, 0},
                                    {bus_errors, POLLIN, 0},
                                    {lifeline, POLLRDHUP, 0}}};
    bool is_the_first = true;
    while (signals && ended && !token.stop_requested()) {
      poll(ready.data(), ready.size(), -1);
      if (pollfd& hang_up = ready.back(); hang_up.revents != 0) {
        hang_up = {.fd = -1, .events = 0, .revents = 0};
        stop();
      }
      if (signalfd_siginfo info{}; read(signals.get(), &info, sizeof(info)) > 0) {
        if (std::exchange(is_the_first, false) && pass_on(static_cast<int>(info.ssi_signo)))
          continue;
        caught_ = static_cast<int>(info.ssi_signo);
        pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
        stop();
      }
      if (eventfd_t count = 0; eventfd_read(bus_errors, &count) == 0) {
        caught_ = SIGBUS;
        stop();
      }
    }
  });
}

}  // namespace vmm
