#include "control/instance.h"

#include "base/thread.h"
#include "control/describe.h"
#include "devices/block/overlay_file.h"

namespace kvmcore::control {

namespace {

const char* DescribeEnd(StopReason reason) {
  switch (reason) {
    case StopReason::kPowerOff:
      return "the guest has powered off";
    case StopReason::kReboot:
      return "the guest has rebooted";
    case StopReason::kTripleFault:
      return "the guest has reset itself with a triple fault";
    case StopReason::kPanic:
      return "the guest's kernel has panicked";
    case StopReason::kStopped:
      break;
  }
  return "the machine has been stopped";
}

// A restart makes a new machine, and a guest expects to find its writes after a reboot.
absl::Status CheckOverlaysOutlastARestart(const MachineConfig& config) {
  for (const DiskConfig& disk : config.disks) {
    if (!disk.overlay || OverlayFile::IsKept(disk.overlay_path)) continue;
    return InvalidArgument("a restart would lose the overlay of disk {}; keep it with overlay=FILE",
                           Quote(disk.id));
  }
  return absl::OkStatus();
}

}  // namespace

Instance::Instance(const ControlOptions& options)
    : id_(options.id),
      restartable_(options.restartable),
      has_boot_timer_(options.boot_timer),
      record_time_(options.record_time),
      on_stop_(options.on_stop),
      confinement_(options),
      metadata_(options.max_metadata_size.value_or(options.max_body_size)),
      settings_{options.machine},
      metrics_(options, {.own_json = [this] { return DescribeStats(); },
                         .totals = [this] { return Totals(); }}) {
  JoinCallbacks(settings_.machine);
}

Instance::~Instance() {
  if (Machine* running = machine()) running->Stop();  // Or `end_logger_` would wait for it.
}

// The caller's own still follow.
void Instance::JoinCallbacks(MachineConfig& config) {
  const auto logged = [this](Level level, const std::function<void(const absl::Status&)>& next) {
    return [this, level, next](const absl::Status& why) {
      log_.Write(level, std::string(why.message()));
      if (next) next(why);
    };
  };
  config.on_device_failure = logged(Level::kError, config.on_device_failure);
  config.on_warning = logged(Level::kWarning, config.on_warning);
  config.console.on_output = [this, next = config.console.on_output](std::string_view text) {
    if (!serial_.Take(text) && next) next(text);
  };
  if (!config.metadata) config.metadata = [this] { return metadata_.text(); };
  config.on_thread_start = [this, first = config.on_thread_start] {
    if (first) RETURN_IF_ERROR(first());
    return confinement_.OnGuestThread();
  };
}

Settings Instance::settings() const {
  const MutexLock lock(mutex_);
  Settings settings = settings_;
  if (machine_) {
    settings.machine = machine_->config();
    if (!settings_.machine.kernel.empty()) {
      settings.machine.cmdline = settings_.machine.cmdline;  // As it was given.
    }
  }
  return settings;
}

void Instance::Keep(Settings settings) {
  const MutexLock lock(mutex_);
  settings_ = std::move(settings);
}

// The line has Firecracker's form, which its users' scripts look for.
std::function<void()> Instance::StartBootTimer() {
  using namespace std::chrono;  // NOLINT(google-build-using-namespace)
  return [this, start = steady_clock::now(), cpu_start = std::clock()] {
    const int64_t wall = (steady_clock::now() - start) / microseconds(1);
    const int64_t cpu = std::clock() - cpu_start;  // POSIX has it in microseconds.
    log_.Write(Level::kInfo, fmt::format("Guest-boot-time = {:6} us {} ms, {:6} CPU us {} CPU ms",
                                         wall, wall / 1000, cpu, cpu / 1000));
  };
}

absl::Status Instance::Boot() {
  Settings booted = settings();
  ASSIGN_OR_RETURN(MachineConfig config, booted.ToBoot());
  if (has_boot_timer_) config.on_boot_timer = StartBootTimer();
  if (config.kernel.empty()) {
    return FailedPrecondition("there is no kernel; give a boot-source first");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> machine, Machine::Create(config));
  booted.keep_relative_paths = true;
  Keep(std::move(booted));
  return Start(std::move(machine));
}

absl::Status Instance::Start(std::unique_ptr<Machine> machine) {
  const MutexLock lock(mutex_);
  if (machine_) return FailedPrecondition("a machine has been started already");
  if (restartable_) RETURN_IF_ERROR(CheckOverlaysOutlastARestart(machine->config()));
  if (stopped_) machine->Stop();
  RETURN_IF_ERROR(confinement_.BeforeStart(*machine));
  // No other can be made now, so this one is kept even if it fails. Its run then ends with that.
  machine_ = std::move(machine);
  changed_.NotifyAll();
  RETURN_IF_ERROR(machine_->Start());
  log_.Write(Level::kInfo, "the machine has started");
  if (!log_.has_file()) return absl::OkStatus();  // It gets none after the start.
  ASSIGN_OR_RETURN(end_logger_,
                   StartThread("log", [this, &started = *machine_] { LogTheEnd(started); }));
  return absl::OkStatus();
}

void Instance::LogTheEnd(Machine& machine) {
  const absl::StatusOr<StopReason> reason = machine.Wait();
  if (!reason.ok()) {
    log_.Write(Level::kError, "the machine has failed: " + std::string(reason.status().message()));
    return;
  }
  log_.Write(*reason == StopReason::kPanic ? Level::kError : Level::kInfo, DescribeEnd(*reason));
}

absl::Status Instance::Restart() {
  Machine* old = machine();
  if (old == nullptr) return FailedPrecondition("there is no machine to restart");
  const MachineConfig config = old->config();
  if (config.kernel.empty()) {
    return FailedPrecondition(
        "a restored guest cannot be restarted, as there is no kernel to load");
  }
  const uint64_t hotplug = old->hotplug().value_or(HotplugStatus()).requested;

  // It holds the disks' locks and the ports that the next one needs.
  old->Stop();
  end_logger_ = {};
  {
    const MutexLock lock(mutex_);
    machine_.reset();
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> machine, Machine::Create(config));
  if (hotplug != 0) RETURN_IF_ERROR(machine->SetHotplug(hotplug));
  return Start(std::move(machine));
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

std::string Instance::DescribeProgress() const {
  const SaveWatch::Bytes bytes = save_watch_.bytes();
  return fmt::format(R"({{"done_bytes":{},"total_bytes":{}}})", bytes.done, bytes.total);
}

Counts Instance::Totals() const {
  const MutexLock lock(mutex_);
  Counts totals = machine_ ? TotalsOf(machine_->stats()) : Counts();
  totals.merge(serial_.counts());
  return totals;
}

std::string Instance::DescribeStats() const {
  const MutexLock lock(mutex_);  // The metrics' thread may ask during a restart.
  if (!machine_) return "{}";
  return control::DescribeStats(machine_->stats(), machine_->config().memory_limit,
                                process_memory_.usage());
}

}  // namespace kvmcore::control
