#include "mmu/hackbench/hackbench.h"

#include <array>
#include <ranges>
#include <vector>

#include "base/status.h"
#include "mmu/cr3_counts.h"
#include "mmu/hackbench/processes.h"
#include "mmu/hackbench/scheduler.h"

namespace kvmcore::hackbench {
namespace {

constexpr uint32_t kSocketsInAGroup = kTasksInAGroup / 2;
constexpr uint32_t kMessagesForEachTask = kMessagesInAGroup / kSocketsInAGroup;

// A socket's buffer had 105 KiB, and a message of 100 bytes took about 300 of them. A writer that
// finds it full sleeps until three quarters are free.
constexpr uint32_t kSocketCapacity = 358;
constexpr uint32_t kSocketLowMark = kSocketCapacity / 4;

// These are estimates for a small i386 program that is linked to glibc.
constexpr uint32_t kCode = 0x0804'8000;
constexpr uint32_t kData = 0x0804'a000;
constexpr uint32_t kLibraryCode = 0xb7e0'0000;
constexpr uint32_t kLibraryData = 0xb7f4'0000;
constexpr uint32_t kStack = 0xbfff'c000;

constexpr PageRun Runs(uint32_t start, uint32_t pages) {
  return {.start = start, .pages = pages, .is_written = false};
}
constexpr PageRun Writes(uint32_t start, uint32_t pages) {
  return {.start = start, .pages = pages, .is_written = true};
}

constexpr std::array kPagesOfTheParent = {Runs(kCode, 2), Writes(kData, 1), Runs(kLibraryCode, 64),
                                          Writes(kLibraryData, 12), Writes(kStack, 3)};
constexpr std::array kPagesToStart = {Runs(kCode, 1), Writes(kData, 1), Runs(kLibraryCode, 12),
                                      Writes(kLibraryData, 3), Writes(kStack, 2)};
constexpr std::array kPagesToExit = {Runs(kLibraryCode, 24), Writes(kLibraryData, 6)};

struct Socket {
  uint32_t messages = 0;
  TaskId receiver;
  std::vector<TaskId> blocked_senders = {};
};

enum class Stage : uint8_t { kStarting, kWorking };

struct Task {
  Process process;
  Stage stage = Stage::kStarting;
  uint32_t messages_done = 0;
};

class Simulation {
 public:
  Simulation(const Setting& setting, GuestMemory& memory)
      : setting_(setting),
        pool_(setting.scenario.shadow_pages, {}, shadow::k32Bit),
        cpu_(memory, pool_, setting.scenario, {}, Processes::kKernelDirectory),
        processes_(memory, cpu_) {}

  Outcome Run() {
    tasks_.reserve(children() + 1);
    tasks_.push_back({.process = processes_.CreateEmpty()});
    SwitchTo(kParent);
    processes_.Touch(tasks_[kParent].process, kPagesOfTheParent);

    while (reaped_ < children()) {
      const TaskId next = scheduler_.RunAt(Now());
      if (next != running_) SwitchTo(next);
      if (running_ == kParent) {
        StepParent();
      } else {
        StepChild();
      }
    }
    return {.counts = CountsSince(counts_at_the_start_, cpu_.counts()),
            .messages_received = received_};
  }

 private:
  static constexpr TaskId kParent = 0;

  uint32_t children() const { return setting_.groups * kTasksInAGroup; }

  // Each group's receivers are forked first, and then its senders.
  static uint32_t PlaceInGroup(TaskId child) { return (child - 1) % kTasksInAGroup; }
  static bool IsReceiver(TaskId child) { return PlaceInGroup(child) < kSocketsInAGroup; }
  Socket& SocketInGroupOf(TaskId child, uint32_t index) {
    return sockets_[(child - 1) / kTasksInAGroup * kSocketsInAGroup + index];
  }

  // Natively, sending and receiving take half of the time each.
  Seconds Now() {
    const auto calls = static_cast<double>(2 * kMessagesInAGroup * setting_.groups);
    const double native = setting_.native_seconds * static_cast<double>(sent_ + received_) / calls;
    return Seconds(native + cpu_.counts().ModelledSeconds(setting_.costs));
  }

  // Afterwards a task touches as many pages as in the two-task switch that gives the costs.
  void SwitchTo(TaskId id) {
    running_ = id;
    Process& process = tasks_[id].process;
    cpu_.LoadCr3(process.directory);
    ++cpu_.counts().switches;

    const uint32_t kernel_pages = setting_.scenario.pages_touched / 2;
    const uint32_t own_pages = setting_.scenario.pages_touched - kernel_pages;
    const auto share = [&](uint32_t place) { return (own_pages + 3 - place) / 4; };
    processes_.TouchKernel(kernel_pages);
    processes_.Touch(
        process,
        std::array{Runs(kCode, std::min(share(0), 2U)), Writes(kStack, std::min(share(1), 3U)),
                   Runs(kLibraryCode, share(2)), Writes(kLibraryData, share(3))});
  }

  void StepParent() {
    Task& parent = tasks_[kParent];
    if (tasks_.size() <= children()) {
      ForkAChild();
    } else if (parent.stage == Stage::kStarting && ready_ == children()) {
      parent.stage = Stage::kWorking;
      counts_at_the_start_ = cpu_.counts();
      // A wait queue wakes the last to have slept first.
      for (TaskId child = children(); child >= 1; --child) scheduler_.Wake(child);
    } else if (!exited_.empty()) {
      processes_.Reap(tasks_[exited_.back()].process);
      exited_.pop_back();
      ++reaped_;
    } else {
      scheduler_.Sleep();
    }
  }

  void ForkAChild() {
    tasks_.push_back({.process = processes_.Fork(tasks_[kParent].process)});
    const TaskId child = scheduler_.Fork();
    if (IsReceiver(child)) sockets_.push_back({.receiver = child});
  }

  void StepChild() {
    Task& task = tasks_[running_];
    if (task.stage == Stage::kStarting) {
      processes_.Touch(task.process, kPagesToStart);
      task.stage = Stage::kWorking;
      ++ready_;
      TellTheParentAndSleep();
    } else if (task.messages_done == kMessagesForEachTask) {
      processes_.Touch(task.process, kPagesToExit);
      processes_.Exit(task.process);
      exited_.push_back(running_);
      TellTheParentAndSleep();
    } else if (IsReceiver(running_)) {
      Receive(task, SocketInGroupOf(running_, PlaceInGroup(running_)));
    } else {
      Send(task, SocketInGroupOf(running_, task.messages_done % kSocketsInAGroup));
    }
  }

  void TellTheParentAndSleep() {
    scheduler_.Wake(kParent);
    scheduler_.Sleep();
  }

  void Send(Task& task, Socket& socket) {
    if (socket.messages == kSocketCapacity) {
      socket.blocked_senders.push_back(running_);
      scheduler_.Sleep();
      return;
    }
    ++socket.messages;
    ++task.messages_done;
    ++sent_;
    scheduler_.Wake(socket.receiver);
  }

  void Receive(Task& task, Socket& socket) {
    if (socket.messages == 0) {
      scheduler_.Sleep();
      return;
    }
    --socket.messages;
    ++task.messages_done;
    ++received_;
    if (socket.messages > kSocketLowMark) return;
    for (const TaskId sender : std::views::reverse(socket.blocked_senders)) scheduler_.Wake(sender);
    socket.blocked_senders.clear();
  }

  const Setting setting_;
  shadow::Pool pool_;
  shadow::Cpu cpu_;
  Processes processes_;
  Scheduler scheduler_;

  std::vector<Task> tasks_;  // By id.
  std::vector<Socket> sockets_;
  TaskId running_ = kParent;
  uint32_t ready_ = 0;
  std::vector<TaskId> exited_;
  uint32_t reaped_ = 0;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  Cr3Counts counts_at_the_start_;
};

}  // namespace

absl::StatusOr<Outcome> Run(const Setting& setting) {
  GuestMemory memory;
  RETURN_IF_ERROR(Processes::Boot(memory));
  return Simulation(setting, memory).Run();
}

}  // namespace kvmcore::hackbench
