#include "terminal.h"

#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

namespace vmm {
namespace {

termios saved_mode;  // A signal handler has no other way to reach it.
std::atomic<bool> is_raw = false;

void SetMode(const termios& mode) {
  if (!InBackground()) tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

void Restore() { SetMode(saved_mode); }

void EnterRawMode(int /*signal*/) {
  termios raw = saved_mode;
  cfmakeraw(&raw);
  raw.c_oflag = saved_mode.c_oflag;  // A guest that ends its lines with a bare LF stays readable.
  SetMode(raw);
}

void RestoreAndStop(int /*signal*/) {
  Restore();
  raise(SIGSTOP);
}

void RestoreAndDie(int signal) {
  Restore();
  raise(signal);  // SA_RESETHAND has put the default action back.
}

void CatchFatalSignals() {
  constexpr std::array kHarmless = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    struct sigaction action{};
    const bool has_default_action =
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
    if (!has_default_action || std::ranges::count(kHarmless, signal) != 0) continue;
    action.sa_handler = RestoreAndDie;
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

RawTerminal::RawTerminal() {
  tcgetattr(STDIN_FILENO, &saved_mode);
  is_raw = true;
  CatchFatalSignals();
  std::signal(SIGTSTP, RestoreAndStop);
  std::signal(SIGCONT, EnterRawMode);
  EnterRawMode(0);
}

RawTerminal::~RawTerminal() { RestoreIfAny(); }

void RawTerminal::RestoreIfAny() {
  if (!is_raw.exchange(false)) return;
  std::signal(SIGCONT, SIG_DFL);
  Restore();
}

bool InBackground() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace vmm
