// The flags with which Firecracker is started.

#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "log_flags.h"

namespace vmm {
namespace {

using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)

struct ApiFlags {
  kvmcore::ControlOptions options;
  std::string config_file;
  bool no_api = false;
  bool enable_pci = false;
  LogFlags log;
  kvmcore::CacheOptions cache;
};

int ServeApi(ApiFlags& flags) {
  AllowNamedFile(flags.config_file, flags.options);
  UseCache(flags.cache, flags.options);

  kvmcore::MachineConfig& machine = flags.options.machine;  // Firecracker's defaults.
  machine.memory = 128_MiB;
  machine.page_size = kvmcore::PageSize::kBase;
  machine.keyboard = true;
  machine.transport = flags.enable_pci ? kvmcore::Transport::kPci : kvmcore::Transport::kMmio;
  if (flags.options.socket.empty()) flags.options.socket = "/run/firecracker.socket";
  if (flags.no_api) flags.options.socket.clear();
  return RunLogged(flags.log, flags.options, [&](kvmcore::Control& control) {
    return flags.config_file.empty() ? absl::OkStatus() : control.StartFromFile(flags.config_file);
  });
}

}  // namespace

void AddApi(CLI::App& app, int& status) {
  const auto flags = std::make_shared<ApiFlags>();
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
  api.add_flag("--enable-pci", flags->enable_pci, "Put the devices on PCI, not MMIO");
  api.add_option("--http-api-max-payload-size", flags->options.max_body_size,
                 "In bytes (default 51200)")
      ->transform(Count(1, 16_MiB));
  AddLogFlags(api, flags->log);
  AddCacheFlags(api, flags->cache);
  api.add_flag("--allow-software-kvm", flags->options.machine.allow_software_kvm, "As for vmm run");

  app.parse_complete_callback([&app, &api] {
    if (app.get_subcommands().empty() && api.count_all() == 0)
      throw CLI::RequiredError("A subcommand, or --api-sock,");
    if (!app.get_subcommands().empty() && api.count_all() != 0)
      throw CLI::ValidationError("flags go after the subcommand");
  });
  app.callback([&app, flags, &status] {
    if (app.get_subcommands().empty()) status = ServeApi(*flags);
  });
}

}  // namespace vmm
