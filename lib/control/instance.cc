#include "control/instance.h"

#include <algorithm>

#include "control/seccomp.h"

namespace kvmcore::control {

namespace {

Privileges PrivilegesFor(Machine& machine, bool has_socket) {
  const MachineConfig config = machine.config();
  const auto is_user = [](const NetworkConfig& network) {
    return std::holds_alternative<UserNetwork>(network.backend);
  };
  return {.api = has_socket,
          .vsock = config.vsock.has_value(),
          .user_network = std::ranges::any_of(config.networks, is_user),
          .working_set = config.kernel.empty() && machine.pager() != nullptr};
}

}  // namespace

Instance::Instance(const ControlOptions& options)
    : id_(options.id),
      on_stop_(options.on_stop),
      seccomp_(options.seccomp),
      has_socket_(!options.socket.empty()),
      settings_{options.machine} {
  settings_.machine.on_device_failure =
      [this, next = options.machine.on_device_failure](const absl::Status& why) {
        log_.Write(Level::kError, std::string(why.message()));
        if (next) next(why);
      };
}

Settings Instance::settings() const {
  const MutexLock lock(mutex_);
  Settings settings = settings_;
  if (machine_) {
    settings.machine = machine_->config();
    if (!settings_.machine.kernel.empty())
      settings.machine.cmdline = settings_.machine.cmdline;  // As it was given.
  }
  return settings;
}

void Instance::Keep(Settings settings) {
  const MutexLock lock(mutex_);
  settings_ = std::move(settings);
}

absl::Status Instance::Boot() {
  const MachineConfig config = settings().ToBoot();
  if (config.kernel.empty())
    return FailedPrecondition("there is no kernel; give a boot-source first");
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> machine, Machine::Create(config));
  return Start(std::move(machine));
}

absl::Status Instance::Start(std::unique_ptr<Machine> machine) {
  const MutexLock lock(mutex_);
  if (machine_) return FailedPrecondition("a machine has been started already");
  if (stopped_) machine->Stop();
  if (seccomp_) RETURN_IF_ERROR(Confine(PrivilegesFor(*machine, has_socket_)));
  // No other can be made now, so this one is kept even if it fails. Its run then ends with that.
  machine_ = std::move(machine);
  changed_.NotifyAll();
  RETURN_IF_ERROR(machine_->Start());
  log_.Write(Level::kInfo, "the machine has started");
  return absl::OkStatus();
}

Machine* Instance::machine() const {
  const MutexLock lock(mutex_);
  return machine_.get();
}

Machine* Instance::AwaitMachine() {
  const MutexLock lock(mutex_);
  while (!machine_ && !stopped_) changed_.Wait(mutex_);
  return machine_.get();
}

void Instance::Stop() {
  {
    const MutexLock lock(mutex_);
    stopped_ = true;
    if (machine_) machine_->Stop();
    changed_.NotifyAll();
  }
  if (on_stop_) on_stop_();
}

void Instance::NoteProgress(uint64_t done, uint64_t total) {
  const MutexLock lock(mutex_);
  progress_ = {done, total};
}

std::string Instance::DescribeProgress() const {
  const MutexLock lock(mutex_);
  return fmt::format(R"({{"done_bytes":{},"total_bytes":{}}})", progress_.first, progress_.second);
}

std::string Instance::DescribeStats() const {
  Machine* running = machine();
  return running ? control::DescribeStats(running->stats(), running->config().memory_limit) : "{}";
}

}  // namespace kvmcore::control
