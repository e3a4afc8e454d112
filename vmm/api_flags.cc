// The flags with which Firecracker is started.

#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "commands.h"
#include "flags.h"
#include "log_flags.h"
#include "snapshot/format.h"

namespace vmm {
namespace {

using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)

// In microseconds, from a jailer.
struct StartTimes {
  std::optional<uint64_t> monotonic;
  std::optional<uint64_t> cpu;
  uint64_t parents_cpu = 0;
};

struct ApiFlags {
  ProgramName name = ProgramName::kVmm;
  kvmcore::ControlOptions options;
  std::string config_file;
  bool no_api = false;
  bool enable_pci = false;
  LogFlags log;
  kvmcore::CacheOptions cache;
  std::filesystem::path metadata_file;
  std::filesystem::path seccomp_filter;
  StartTimes start;
  bool asks_for_the_format = false;
  std::filesystem::path described_snapshot;
};

std::map<std::string, uint64_t> StartUpMetrics(const StartTimes& start) {
  std::map<std::string, uint64_t> metrics;
  const auto since = [](uint64_t then, uint64_t now) { return now - std::min(then, now); };
  const uint64_t now =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  if (start.monotonic) metrics["api_server.process_startup_time_us"] = since(*start.monotonic, now);
  if (start.cpu)
    metrics["api_server.process_startup_time_cpu_us"] =
        since(*start.cpu, std::clock()) + start.parents_cpu;
  return metrics;
}

// Of the state file, or else of those that we write.
int PrintFormat(const std::filesystem::path& state) {
  uint32_t version = kvmcore::snapshot::kStateVersion;
  if (!state.empty()) {
    const auto snapshot = kvmcore::Snapshot::Open({.state = state, .memory = {}});
    if (!snapshot.ok()) return Fail(snapshot.status());
    version = snapshot->info().version;
  }
  fmt::print("v{}.0.0\n", version);
  return kSuccess;
}

absl::Status StartAsAsked(const ApiFlags& flags, kvmcore::Control& control) {
  if (!flags.metadata_file.empty()) {
    ASSIGN_OR_RETURN(const std::string text,
                     kvmcore::ReadWholeFile("metadata", flags.metadata_file, 16_MiB));
    const absl::Status kept = control.Call({"PUT", "/mmds", text}).status();
    if (!kept.ok()) return kvmcore::WithContext(kvmcore::Quote(flags.metadata_file.native()), kept);
  }
  return flags.config_file.empty() ? absl::OkStatus() : control.StartFromFile(flags.config_file);
}

int ServeApi(ApiFlags& flags) {
  if (!flags.seccomp_filter.empty()) {
    fmt::print(stderr,
               "vmm: warning: --seccomp-filter lists Firecracker's system calls, so vmm's own "
               "filters take its place\n");
  }
  AllowNamedFile(flags.config_file, flags.options);
  AllowNamedFile(flags.metadata_file, flags.options);
  flags.options.metrics = StartUpMetrics(flags.start);

  // Firecracker's restores write nothing, and leave nothing on the host.
  const bool leaves_nothing =
      flags.name == ProgramName::kFirecracker && flags.cache.directory.empty();
  if (leaves_nothing) {
    flags.options.record_time = {};
  } else {
    UseCache(flags.cache, flags.options);
  }

  kvmcore::MachineConfig& machine = flags.options.machine;  // Firecracker's defaults.
  machine.memory = 128_MiB;
  machine.page_size = kvmcore::PageSize::kBase;
  machine.keyboard = true;
  machine.transport = flags.enable_pci ? kvmcore::Transport::kPci : kvmcore::Transport::kMmio;
  if (flags.options.socket.empty()) flags.options.socket = "/run/firecracker.socket";
  if (flags.no_api) flags.options.socket.clear();
  return RunLogged(flags.log, flags.options, std::bind_front(StartAsAsked, std::cref(flags)));
}

void AddFlagsOfTheJailer(CLI::App& api, StartTimes& start) {
  api.add_option("--start-time-us", start.monotonic, "When a jailer began, on the monotonic clock");
  api.add_option("--start-time-cpu-us", start.cpu, "The process's CPU time then");
  api.add_option("--parent-cpu-time-us", start.parents_cpu, "The jailer's own CPU time");
}

}  // namespace

void AddApi(CLI::App& app, ProgramName name, int& status) {
  const auto flags = std::make_shared<ApiFlags>();
  flags->name = name;
  CLI::App& api =
      *app.add_option_group("As Firecracker", "With no subcommand, serve Firecracker's API");
  api.add_option("--api-sock", flags->options.socket,
                 "The API's socket (default /run/firecracker.socket)")
      ->type_name("SOCKET")
      ->check(FileName());
  api.add_option("--id", flags->options.id, "The instance's name");
  CLI::Option* file = api.add_option("--config-file", flags->config_file,
                                     "Start the machine that this JSON file describes")
                          ->type_name("FILE")
                          ->check(FileName());
  api.add_flag("--no-api", flags->no_api, "Make no socket")->needs(file);
  AddConfinement(api, flags->options);
  AddOnReboot(api, flags->options);
  AddCpuBaseline(api, flags->options.machine);
  api.add_flag("--enable-pci", flags->enable_pci, "Put the devices on PCI, not MMIO");
  api.add_option("--http-api-max-payload-size", flags->options.max_body_size,
                 "In bytes (default 51200)")
      ->transform(Count(1, 16_MiB));
  api.add_option("--metadata", flags->metadata_file, "JSON for the metadata service")
      ->type_name("FILE")
      ->check(FileName());
  api.add_option("--mmds-size-limit", flags->options.max_metadata_size,
                 "Of that, in bytes (default as for a payload)")
      ->transform(Count(1, 16_MiB));
  api.add_flag("--boot-timer", flags->options.boot_timer,
               "Log when the guest says that it has booted");
  api.add_option("--seccomp-filter", flags->seccomp_filter,
                 "Accepted, but vmm's own filters are used")
      ->type_name("FILE")
      ->check(CLI::ExistingFile.description(""))
      ->excludes("--no-seccomp");
  api.add_flag("--snapshot-version", flags->asks_for_the_format,
               "Print the version of new state files");
  api.add_option("--describe-snapshot", flags->described_snapshot,
                 "Print the version of this state file")
      ->type_name("FILE")
      ->check(FileName());
  AddFlagsOfTheJailer(api, flags->start);
  AddLogFlags(api, flags->log);
  AddCacheFlags(api, flags->cache);
  api.add_flag("--allow-software-kvm", flags->options.machine.allow_software_kvm, "As for vmm run");

  app.parse_complete_callback([&app, &api, name] {
    if (app.get_subcommands().empty() && api.count_all() == 0 && name == ProgramName::kVmm)
      throw CLI::RequiredError("A subcommand, or --api-sock,");
    if (!app.get_subcommands().empty() && api.count_all() != 0)
      throw CLI::ValidationError("flags go after the subcommand");
  });
  app.callback([&app, flags, &status] {
    if (!app.get_subcommands().empty()) return;
    const bool only_asks = flags->asks_for_the_format || !flags->described_snapshot.empty();
    status = only_asks ? PrintFormat(flags->described_snapshot) : ServeApi(*flags);
  });
}

}  // namespace vmm
