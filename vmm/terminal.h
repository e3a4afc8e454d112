// Raw mode for the terminal on standard input.
#pragma once

namespace vmm {

// Passes every key to the guest while it lives. The terminal is restored on destruction, and
// before any catchable signal kills or suspends the process. One at a time.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

  // For an exit that destroys nothing.
  static void RestoreIfAny();
};

// Whether standard input is the terminal of another foreground job, and so not ours to touch.
bool InBackground();

}  // namespace vmm
