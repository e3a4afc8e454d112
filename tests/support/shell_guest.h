// The Debian guest in a `Machine` of this process, at its shell.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include <fmt/core.h>

#include "kvmcore/machine/machine.h"
#include "support/linux.h"
#include "support/move.h"
#include "support/must.h"

namespace kvmcore {

class ShellGuest {
 public:
  static MachineConfig Config() {
    return {.kernel = ImagePath("vmlinux"),
            .initrd = ImagePath("initrd"),
            .cmdline = QuietBoot(),
            .memory = 256_MiB};
  }

  explicit ShellGuest(const MachineConfig& config)
      : machine_(Must(Machine::Create(Joined(config)))) {
    Must(machine_->Start());
  }

  ShellGuest(const Snapshot& snapshot, const MachineConfig& base,
             const RestoreOptions& options = {}) {
    Restore(snapshot, base, options);
  }

  // A fork of `parent`.
  ShellGuest(ShellGuest& parent, const MachineConfig& host)
      : machine_(Must(parent.machine().Fork(Joined(host)))) {
    Must(machine_->Start());
  }

  // Destroys the machine, and goes on with a restored one.
  void Restore(const SnapshotFiles& files, const MachineConfig& base = {}) {
    machine_.reset();
    Restore(Must(Snapshot::Open(files)), base);
  }

  // Goes on with the machine that it has moved to, and returns what the source says of the move.
  MigrationStatus MoveTo(const MachineConfig& host, const MigrateOptions& options) {
    std::unique_ptr<Machine> arrived =
        Move(*machine_, options, Joined(host), {.patience = options.patience});
    return std::exchange(machine_, std::move(arrived))->migration();
  }

  Machine& machine() { return *machine_; }

  // Returns what one line of shell printed, less the last newline.
  std::string Run(const std::string& command) {
    std::unique_lock lock(mutex_);
    console_.clear();
    machine_->SendToConsole(fmt::format("echo '<'{{; {}; echo '>'}}\n", command));
    const auto ended = [&] { return console_.find(">}\n") != std::string::npos; };
    if (!changed_.wait_for(lock, std::chrono::minutes(5), ended)) {
      throw std::runtime_error("the guest fell silent after:\n" + console_);
    }
    const size_t start = console_.find("<{\n") + 3;
    std::string output = console_.substr(start, console_.find(">}\n") - start);
    if (output.ends_with('\n')) output.pop_back();
    return output;
  }

 private:
  void Restore(const Snapshot& snapshot, const MachineConfig& base,
               const RestoreOptions& options = {}) {
    machine_ = Must(Machine::Restore(snapshot, snapshot.config(Joined(base)), options));
    Must(machine_->Start());
  }

  MachineConfig Joined(MachineConfig config) {
    config.console.on_output = [this](std::string_view text) {
      const std::scoped_lock lock(mutex_);
      if (text != "\r") console_ += text;
      if (text.ends_with('\n')) changed_.notify_one();
    };
    return config;
  }
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string console_;
  std::unique_ptr<Machine> machine_;
};

}  // namespace kvmcore
