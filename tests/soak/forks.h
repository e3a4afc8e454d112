// Children of the soak's guest, which check their data while it goes on changing its own.
#pragma once

#include <random>

#include "soak/footprint.h"
#include "soak/guest.h"

namespace kvmcore::soak {

class Forks {
 public:
  // Every other time, one child is killed as it starts and the next once it has checked its data.
  void Fork(Vmm& parent) {
    const bool kills = checked_ % 2 == 1;
    if (kills) KillAChildAsItStarts(parent);

    Words command = ForkCommand(parent);
    const bool has_a_limit = checked_ % 3 != 0;
    if (has_a_limit) command = Limited(command);
    Vmm child(command);
    child.Check();
    ++checked_;
    files_of_latest_child_ = OpenFilesOf(child);
    if (kills) {
      child.Kill();
      ++killed_after_check_;
    } else {
      child.PowerOff();
    }
  }

  const OpenFiles& files_of_latest_child() const { return files_of_latest_child_; }

  std::string Summary() const {
    return fmt::format("children: {} checked, of which {} were then killed; {} killed at the start",
                       checked_, killed_after_check_, killed_at_start_);
  }

 private:
  static Words ForkCommand(const Vmm& parent) {
    return {VmmPath(), "fork", "--api-sock", parent.socket()};
  }

  void KillAChildAsItStarts(const Vmm& parent) {
    Process child(ForkCommand(parent));
    std::this_thread::sleep_for(std::chrono::milliseconds(500 + random_() % 2500));
    kill(child.pid(), SIGKILL);
    const Outcome outcome = child.Wait();
    EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
    ++killed_at_start_;
  }

  std::mt19937 random_{2};
  OpenFiles files_of_latest_child_;
  int checked_ = 0;
  int killed_after_check_ = 0;
  int killed_at_start_ = 0;
};

}  // namespace kvmcore::soak
