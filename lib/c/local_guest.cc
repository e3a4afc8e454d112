// A guest whose machine is in this process.
#include "c/guest.h"
#include "c/snapshots.h"
#include "c/surroundings.h"
#include "control/agent_route.h"
#include "control/describe.h"
#include "machine/clone_config.h"
#include "sandbox/plan.h"
#include "store/url.h"

namespace kvmcore::c {
namespace {

using sandbox::AgentClient;

class LocalGuest final : public Guest {
 public:
  using Greeting = absl::FunctionRef<absl::Status(const AgentClient&)>;

  // Starts the machine, and greets its agent if it has one.
  static GuestOr Start(std::shared_ptr<Surroundings> surroundings, std::unique_ptr<Machine> machine,
                       const std::stop_token& cancel, Greeting greet) {
    ASSIGN_OR_RETURN(const int ended, machine->StoppedDescriptor());
    auto guest = std::make_unique<LocalGuest>(std::move(surroundings), std::move(machine), ended);
    RETURN_IF_ERROR(guest->machine_->Start());
    if (!sandbox::HasAgent(guest->machine_->config())) return guest;

    guest->machine_->Resume();  // One that was moved while it was paused could not answer.
    ASSIGN_OR_RETURN(const auto interruption, Interruption::Of(cancel, ended));
    RETURN_IF_ERROR(greet({std::bind_front(&Guest::DialAgent, guest.get()), interruption->fd()}));
    return guest;
  }

  static GuestOr StartClone(std::shared_ptr<Surroundings> surroundings, const Snapshot& snapshot,
                            const MachineConfig& config, const Settings& settings) {
    CloneIdentity identity = settings.identity;
    if (settings.has_random_mac) identity.mac = sandbox::RandomMacAddress();
    if (identity.mac || !identity.hostname.empty()) {
      RETURN_IF_ERROR(sandbox::CheckIdentity(identity, config));
    }
    ASSIGN_OR_RETURN(auto machine, Machine::Restore(snapshot, config, settings.restore));
    const auto greet = [&](const AgentClient& agent) {
      return agent.GreetClone(identity, /*has_only_moved=*/false);
    };
    return Start(std::move(surroundings), std::move(machine), settings.cancel, greet);
  }

  LocalGuest(std::shared_ptr<Surroundings> surroundings, std::unique_ptr<Machine> machine,
             int ended)
      : surroundings_(std::move(surroundings)), machine_(std::move(machine)), ended_(ended) {}
  ~LocalGuest() override { Stop(); }

  absl::StatusOr<Children> Fork(size_t count, const Settings& settings) override {
    ASSIGN_OR_RETURN(const Snapshot captured, machine_->Capture({.cancel = settings.cancel}));
    const MachineConfig parent = machine_->config();
    Children children;
    while (children.size() < count) {
      if (settings.cancel.stop_requested()) return absl::CancelledError();
      ASSIGN_OR_RETURN(const auto around, Surroundings::For(settings, surroundings_.get()));
      ASSIGN_OR_RETURN(const MachineConfig config,
                       ConfigOfAChild(parent, captured, around->Attach(settings.machine())));
      ASSIGN_OR_RETURN(children.emplace_back(), StartClone(around, captured, config, settings));
    }
    return children;
  }

  absl::Status Save(const std::filesystem::path& directory, const SaveOptions& options) override {
    return machine_->Save(SnapshotFiles::In(directory), options);
  }

  absl::Status SetPaused(bool paused) override {
    if (paused) {
      machine_->Pause();
    } else {
      machine_->Resume();
    }
    return absl::OkStatus();
  }

  absl::Status SetMemoryLimit(uint64_t bytes) override { return machine_->SetMemoryLimit(bytes); }
  absl::Status SetHotplug(uint64_t bytes) override { return machine_->SetHotplug(bytes); }

  absl::StatusOr<std::string> Counters() override {
    return control::DescribeStats(machine_->stats(), machine_->config().memory_limit,
                                  control::ProcessMemory().usage());
  }
  std::string TakeWarnings() override { return surroundings_->TakeWarnings(); }

  absl::StatusOr<Fd> DialAgent() override { return control::DialAgentOf(*machine_); }
  absl::StatusOr<Machine*> InThisProcess(std::string_view /*what*/) override {
    return machine_.get();
  }

  void Stop() override {
    machine_->Stop();
    surroundings_->Stop();
  }
  int ended() const override { return ended_; }
  absl::StatusOr<StopReason> Outcome() override { return machine_->Wait(); }

 private:
  const std::shared_ptr<Surroundings> surroundings_;
  const std::unique_ptr<Machine> machine_;
  const int ended_;
};

// For a guest that has run before. A sandbox's own two disks come first.
absl::StatusOr<MachineConfig> HostSideOf(const Settings& settings, Surroundings& surroundings) {
  MachineConfig host = surroundings.Attach(settings.machine());
  RETURN_IF_ERROR(sandbox::PutRootDisksFirst(settings.sandbox, host));
  return host;
}

absl::StatusOr<Snapshot> OpenToRun(const std::string& name, const Settings& settings,
                                   Surroundings& surroundings) {
  if (!settings.restore.page_source) {
    return OpenSnapshot(name, surroundings.Attach(settings.store), settings.restore.eager);
  }
  if (store::IsUrl(name)) return InvalidArgument("pages of your own do not go with a store");
  return Snapshot::Open({.state = SnapshotFiles::In(name).state, .memory = {}});
}

}  // namespace

GuestOr BootHere(const Settings& settings) {
  ASSIGN_OR_RETURN(const auto surroundings, Surroundings::For(settings));
  SandboxConfig config = settings.sandbox;
  config.machine = surroundings->Attach(config.machine);
  sandbox::Plan plan;
  plan.machine = config.machine;
  if (!config.root.empty()) {
    ASSIGN_OR_RETURN(plan, sandbox::Plan::For(config));
  }
  ASSIGN_OR_RETURN(auto machine, Machine::Create(plan.machine));
  const auto set_up = [&](const AgentClient& agent) { return plan.SetUp(agent); };
  return LocalGuest::Start(surroundings, std::move(machine), settings.cancel, set_up);
}

GuestOr RestoreHere(const std::string& snapshot, const Settings& settings) {
  ASSIGN_OR_RETURN(const auto surroundings, Surroundings::For(settings));
  const auto restore = [&]() -> GuestOr {
    ASSIGN_OR_RETURN(const MachineConfig host, HostSideOf(settings, *surroundings));
    ASSIGN_OR_RETURN(const Snapshot opened, OpenToRun(snapshot, settings, *surroundings));
    ASSIGN_OR_RETURN(const MachineConfig config, ConfigOfAClone(opened, host));
    for (const absl::Status& warning : opened.CheckDisks(config)) surroundings->Warn(warning);
    return LocalGuest::StartClone(surroundings, opened, config, settings);
  };
  return surroundings->UnlessCancelled(settings.cancel, restore);
}

GuestOr ReceiveHere(Fd socket, const std::string& snapshot, ReceiveOptions options,
                    const Settings& settings) {
  ASSIGN_OR_RETURN(const auto surroundings, Surroundings::For(settings));
  ASSIGN_OR_RETURN(MachineConfig host, HostSideOf(settings, *surroundings));
  if (!snapshot.empty()) {
    const auto open = [&] { return OpenToRun(snapshot, settings, *surroundings); };
    ASSIGN_OR_RETURN(const Snapshot opened, surroundings->UnlessCancelled(settings.cancel, open));
    ASSIGN_OR_RETURN(host, ConfigOfAClone(opened, host));
    options.snapshot = opened;
  }
  options.cancel = settings.cancel;
  ASSIGN_OR_RETURN(auto machine, Machine::Receive(std::move(socket), host, options));

  // This is the only copy of the guest, and is worth more than its clock.
  const auto set_clock = [](const AgentClient& agent) {
    agent.GreetClone({}, /*has_only_moved=*/true).IgnoreError();
    return absl::OkStatus();
  };
  return LocalGuest::Start(surroundings, std::move(machine), settings.cancel, set_clock);
}

}  // namespace kvmcore::c
