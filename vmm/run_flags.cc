// The flags of the subcommands that run a guest.
#include "device_flags.h"
#include "flags.h"
#include "log_flags.h"
#include "snapshot_commands.h"

namespace vmm {
namespace {

// What the host supplies, to a guest that boots and to one that is restored.
struct HostSide {
  int Run(const Launch& launch) {
    UseCache(cache, options);
    return RunLogged(log, options, launch);
  }

  kvmcore::ControlOptions options;
  kvmcore::CacheOptions cache;
  LogFlags log;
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

void AddOnReboot(CLI::App& app, kvmcore::ControlOptions& options) {
  AddChoice(app, "--on-reboot", options.restartable,
            std::map<std::string, bool>{{"exit", false}, {"restart", true}},
            "What the guest's reboot does (default exit)");
}

void AddRun(CLI::App& app, int& status) {
  const auto host = std::make_shared<HostSide>();
  kvmcore::MachineConfig* config = &host->options.machine;
  CLI::App& run = *app.add_subcommand("run", "Boot a guest, with its console on this terminal");
  run.footer("On a terminal, Ctrl-] ends the run.");
  run.add_option("--kernel", config->kernel, "A bzImage or ELF kernel; on arm64, an Image")
      ->type_name("FILE")
      ->check(FileName())
      ->required();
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
  run.add_flag("--allow-software-kvm", config->allow_software_kvm,
               "Try Linux even on a KVM with no VMX or SVM behind it");
  run.callback([host, &status] {
    status = host->Run([](kvmcore::Control& control) {
      auto machine = kvmcore::Machine::Create(control.config());
      return machine.ok() ? control.Start(*std::move(machine)) : machine.status();
    });
  });
}

void AddRestore(CLI::App& app, int& status) {
  const auto host = std::make_shared<HostSide>();
  const auto name = std::make_shared<SnapshotName>();
  CLI::App& restore = *app.add_subcommand(
      "restore", "Start a saved guest, whose memory is loaded as it is touched");
  restore.footer("--disk, --net and --vsock take the places of the saved ones, in order.");
  AddSnapshotName(restore, *name);
  AddHostSide(restore, *host);
  AddRebindingFlags(restore, host->options.machine);
  const CLI::Option* eager =
      restore.add_flag("--eager")->description("Load all memory first")->excludes("--memory-limit");
  restore.callback([=, &status] {
    AllowNamedFile(name->path, host->options);
    AllowNamedFile(name->memory_file, host->options);
    // `Run` confines the process, has the guest started, and then attends it until it ends.
    status = host->Run(std::bind_front(StartSavedGuest, name->files(), eager->count() != 0));
  });
}

void AddFork(CLI::App& app, int& status) {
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
  AddRebindingFlags(fork, host->options.machine);
  fork.callback([=, &status] { status = host->Run(std::bind_front(StartChild, *parent)); });
}

}  // namespace vmm
