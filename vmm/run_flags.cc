// The flags of the subcommands that run a guest.
#include "base/status.h"
#include "device_flags.h"
#include "flags.h"
#include "log_flags.h"
#include "receive.h"
#include "sandbox/sandbox_run.h"
#include "snapshot_commands.h"

namespace vmm {
namespace {

using kvmcore::sandbox::PutRootDisksFirst;

// What the host supplies, to a guest that boots and to one that is restored.
struct HostSide {
  int Run(const Launch& launch, std::unique_ptr<Errand> errand) {
    UseCache(cache, options);
    return RunLogged(
        log, options, launch,
        {.errand = std::move(errand), .detached = std::move(detached), .owner = owner});
  }

  int FailToStart(const absl::Status& error) const {
    owner.Tell(Owner::Report::Failed(error));
    return Fail(error);
  }

  kvmcore::ControlOptions options;
  kvmcore::CacheOptions cache;
  LogFlags log;
  std::optional<Detached> detached;
  Owner owner;
  bool has_owners_env = false;
};

void AddHostSide(CLI::App& run, HostSide& host, const char* socket_flag = "--api-sock") {
  kvmcore::ControlOptions& options = host.options;
  kvmcore::MachineConfig& config = options.machine;
  run.add_option(socket_flag, options.socket, "Serve the API, as vmm ctl needs")
      ->type_name("SOCKET")
      ->check(FileName());
  AddConfinement(run, options);
  CLI::Option* limit =
      run.add_option_function<uint64_t>(
             "--memory-limit", [&config](uint64_t bytes) { config.memory_limit = bytes; },
             "Use at most this much host memory for the guest's, and swap the rest")
          ->type_name("SIZE")
          ->transform(Size(kvmcore::kMinMemoryLimit, kvmcore::kMaxMemory));
  run.add_option("--swap-dir", config.swap_directory, "Where the swap file goes (default /var/tmp)")
      ->type_name("DIR")
      ->check(FileName())
      ->needs(limit);
  AddCacheFlags(run, host.cache);
  AddLogFlags(run, host.log);
  run.add_flag_callback("--owned", [&host] { host.owner = Owner::OnTheLine(); })->group("");
}

// The parser acts on it before it calls the subcommand, and so before there is any thread.
void AddDetach(CLI::App& app, HostSide& host, const char* socket_flag = "--api-sock") {
  const auto detach = [&host] {
    absl::StatusOr<Detached> detached = Detached::Begin();
    if (!detached.ok()) std::exit(Fail(detached.status()));
    host.detached = *std::move(detached);
  };
  app.add_flag_callback("-d,--detach", detach, "Go on in the background once the API answers")
      ->needs(socket_flag);
}

// For a guest that is restored or forked.
struct CloneFlags {
  void AddTo(CLI::App& app) {
    AddIdentityFlags(app, identity);
    of_the_command = AddCommandFlags(app, command);
  }

  std::unique_ptr<Errand> ErrandFor(const CommandWords& words) {
    for (const CLI::Option* option : of_the_command) {
      if (words.empty() && option->count() != 0)
        throw CLI::RequiresError(option->get_name(), "a command after --");
    }
    command.command.arguments = words;
    return std::make_unique<SandboxRun>(identity, command);
  }

  kvmcore::CloneIdentity identity;
  CommandFlags command;
  std::vector<CLI::Option*> of_the_command;
};

absl::Status BootGuest(kvmcore::Control& control) {
  auto machine = kvmcore::Machine::Create(control.config());
  return machine.ok() ? control.Start(*std::move(machine)) : machine.status();
}

int BootSandbox(HostSide& host, const RootFlags& root, CommandFlags command) {
  if (host.options.restartable) throw CLI::ExcludesError("--root", "--on-reboot restart");
  if (host.has_owners_env) {
    absl::StatusOr<std::vector<std::string>> variables = Owner::TakeVariables();
    if (!variables.ok()) return host.FailToStart(variables.status());
    command.command.environment = *std::move(variables);
  }
  auto run = SandboxRun::ToBoot(root, std::move(command), host.options);
  return run.ok() ? host.Run(BootGuest, *std::move(run)) : host.FailToStart(run.status());
}

}  // namespace

void AddConfinement(CLI::App& app, kvmcore::ControlOptions& options) {
  options.seccomp = !KVMCORE_SANITIZED;
  CLI::Option* unconfined = app.add_flag_callback(
      "--no-seccomp", [&options] { options.seccomp = false; },
      "Run without the system call filter, and free to open any file");
  app.add_option("--allow-dir", options.directories,
                 "Open files only here, beside those that other flags name; repeatable")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory.description(""))
      ->allow_extra_args(false)
      ->excludes(unconfined);
}

// A pipe from the shell has no real path, and can be opened without a rule.
void AllowNamedFile(const std::filesystem::path& path, kvmcore::ControlOptions& options) {
  if (options.directories.empty() || path.empty()) return;
  std::error_code missing;
  const std::filesystem::path real = canonical(path, missing);
  if (!missing) options.directories.push_back(real);
}

void AddCpuBaseline(CLI::App& app, kvmcore::MachineConfig& config) {
  app.add_option(
         "--cpu-baseline", config.cpu_baselines,
         "Hide the CPU features that a host lacks, as its vmm doctor lists them; repeatable")
      ->type_name("FEATURES")
      ->allow_extra_args(false);
}

void AddOnReboot(CLI::App& app, kvmcore::ControlOptions& options) {
  AddChoice(app, "--on-reboot", options.restartable,
            std::map<std::string, bool>{{"exit", false}, {"restart", true}},
            "What the guest's reboot does (default exit)");
}

void AddRun(CLI::App& app, const CommandWords& words, int& status) {
  const auto host = std::make_shared<HostSide>();
  kvmcore::MachineConfig* config = &host->options.machine;
  CLI::App& run =
      *app.add_subcommand("run", "Boot a kernel to its console, or run a command in an image");
  run.footer(
      "With --root, a command follows --, and its streams and exit status are this one's. "
      "Otherwise, on a terminal, Ctrl-] ends the run.");
  run.add_option("--kernel", config->kernel, "A bzImage or ELF kernel; on arm64, an Image")
      ->type_name("FILE")
      ->check(FileName());
  run.add_option("--initrd", config->initrd, "An initial RAM disk")
      ->type_name("FILE")
      ->check(FileName());
  run.add_option_function<std::string>(
      "--cmdline", [config](const std::string& text) { config->cmdline = text; },
      "The whole kernel command line; keep console=ttyS0 in it to see output");
  run.add_option("--cpus", config->vcpus, "Virtual CPUs (default 1)")
      ->type_name("N")
      ->transform(Count(1, kvmcore::kMaxVcpus));
  run.add_option("--memory", config->memory, "Guest memory, such as 2G (default 512M)")
      ->type_name("SIZE")
      ->transform(Size(kvmcore::kMinMemory, kvmcore::kMaxMemory));
  AddHostSide(run, *host);
  AddDetach(run, *host);
  run.add_flag_callback(
      "--no-async-faults", [config] { config->async_page_faults = false; },
      "Do not let the guest run other tasks while one waits for a page");
  AddChoice(run, "--its", config->its,
            std::map<std::string, kvmcore::ItsKind>{{"kernel", kvmcore::ItsKind::kKernel},
                                                    {"user", kvmcore::ItsKind::kUser}},
            "On arm64, whose ITS translates MSIs: KVM's (the default) or kvmcore's");
  AddDeviceFlags(run, *config);
  AddChoice(run, "--transport", config->transport,
            std::map<std::string, kvmcore::Transport>{{"pci", kvmcore::Transport::kPci},
                                                      {"mmio", kvmcore::Transport::kMmio}},
            "Of the devices (default pci, or mmio with pci=off in --cmdline)");
  AddOnReboot(run, host->options);
  AddCpuBaseline(run, *config);
  run.add_flag("--allow-software-kvm", config->allow_software_kvm,
               "Try Linux even on a KVM with no VMX or SVM behind it");
  const auto root = std::make_shared<RootFlags>();
  const auto command = std::make_shared<CommandFlags>();
  CLI::Option* image = AddRootFlags(run, *root);
  for (CLI::Option* option : AddCommandFlags(run, *command)) option->needs(image);
  run.add_flag("--owners-env", host->has_owners_env)->group("");
  run.callback([=, &status] {
    command->command.arguments = words;
    if (image->count() != 0) {
      status = BootSandbox(*host, *root, *command);
      return;
    }
    if (config->kernel.empty()) throw CLI::RequiredError("--root or --kernel");
    if (!words.empty()) throw CLI::RequiresError("A command", "--root");
    status = host->Run(BootGuest, CloneFlags().ErrandFor({}));
  });
}

void AddRestore(CLI::App& app, const CommandWords& words, int& status) {
  const auto host = std::make_shared<HostSide>();
  const auto name = std::make_shared<SnapshotName>();
  CLI::App& restore = *app.add_subcommand(
      "restore", "Start a saved guest, whose memory is loaded as it is touched");
  restore.footer(
      "--disk, --net and --vsock take the places of the saved ones, in order. A sandbox's clone "
      "runs the command that follows --, and ends.");
  AddSnapshotName(restore, *name);
  AddHostSide(restore, *host);
  AddDetach(restore, *host);
  AddRebindingFlags(restore, host->options.machine);
  const CLI::Option* eager =
      restore.add_flag("--eager")->description("Load all memory first")->excludes("--memory-limit");
  const auto clone = std::make_shared<CloneFlags>();
  clone->AddTo(restore);
  const auto sandbox = std::make_shared<kvmcore::SandboxConfig>();
  AddImageFlags(restore, *sandbox);
  // One whose name begins with a hyphen is given after `--` too.
  restore.get_option("DIR")->required(words.empty());
  restore.callback([=, &status] {
    CommandWords command = words;
    if (name->path.empty()) {
      name->path = command.front();
      command.erase(command.begin());
    }
    std::unique_ptr<Errand> errand = clone->ErrandFor(command);
    const bool is_eager = eager->count() != 0;
    const absl::Status found = PutRootDisksFirst(*sandbox, host->options.machine);
    const auto open = found.ok() ? name->PrepareForGuest(is_eager, host->options) : found;
    if (!open.ok()) {
      status = host->FailToStart(open.status());
      return;
    }
    // `Run` confines the process, has the guest started, and then attends it until it ends.
    status = host->Run(std::bind_front(StartSavedGuest, *open, is_eager), std::move(errand));
  });
}

void AddFork(CLI::App& app, const CommandWords& words, int& status) {
  const auto host = std::make_shared<HostSide>();
  const auto parent = std::make_shared<std::filesystem::path>();
  CLI::App& fork = *app.add_subcommand("fork", "Become a copy of a running guest, which goes on");
  fork.footer(
      "--disk, --net and --vsock take the places of the parent's, in order. The child cannot share "
      "a tap, a forwarded port or a vsock socket with it.");
  fork.add_option("--api-sock", *parent, "The socket that the parent's vmm was given")
      ->type_name("SOCKET")
      ->check(FileName())
      ->required();
  AddHostSide(fork, *host, "--child-api-sock");
  AddDetach(fork, *host, "--child-api-sock");
  AddRebindingFlags(fork, host->options.machine);
  const auto clone = std::make_shared<CloneFlags>();
  clone->AddTo(fork);
  fork.callback([=, &status] {
    status = host->Run(std::bind_front(StartChild, *parent), clone->ErrandFor(words));
  });
}

void AddReceive(CLI::App& app, int& status) {
  const auto host = std::make_shared<HostSide>();
  const auto reception = std::make_shared<Reception>();
  CLI::App& receive = *app.add_subcommand("receive", "Take in a running guest from another host");
  receive.footer(
      "Give --disk, --net and --vsock for each that the guest has, in order. A disk names the "
      "image that its overlay is on, or a new file if the source writes to its image.");
  AddLinkFlags(receive, "--listen", reception->link);
  receive
      .add_option("--snapshot", reception->snapshot.path,
                  "One that the guest came from or was saved to, which then need not travel")
      ->type_name("DIR")
      ->check(PathOrUrl());
  AddStoreFlags(receive, reception->snapshot.store);
  AddHostSide(receive, *host);
  AddRebindingFlags(receive, host->options.machine);
  const auto sandbox = std::make_shared<kvmcore::SandboxConfig>();
  AddImageFlags(receive, *sandbox);
  receive.callback([=, &status] {
    if (const absl::Status found = PutRootDisksFirst(*sandbox, host->options.machine);
        !found.ok()) {
      status = Fail(found);
      return;
    }
    host->options.on_stop = [stop = reception->stop]() mutable { stop.request_stop(); };
    if (const absl::Status ready = PrepareToReceive(*reception, host->options); !ready.ok()) {
      status = Fail(ready);
      return;
    }
    for (const kvmcore::DiskConfig& disk : host->options.machine.disks) {
      std::error_code ignored;
      const bool is_new = !disk.path.empty() && !exists(disk.path, ignored);
      if (is_new) AllowNamedFile(absolute(disk.path, ignored).parent_path(), host->options);
    }
    status = host->Run(std::bind_front(StartArrivingGuest, std::ref(*reception)),
                       CloneFlags().ErrandFor({}));
  });
}

}  // namespace vmm
