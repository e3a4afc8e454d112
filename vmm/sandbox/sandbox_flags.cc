#include "sandbox/sandbox_flags.h"

#include "link_flags.h"
#include "sandbox/agent_client.h"
#include "sandbox/share.h"

namespace vmm {
namespace {

void AddRepeatable(CLI::App& app, CLI::Option*& option, const char* flag, const char* type,
                   const char* help, const std::function<void(const std::string&)>& take) {
  const auto take_each = [take](const std::vector<std::string>& values) {
    std::ranges::for_each(values, take);
  };
  option = app.add_option_function<std::vector<std::string>>(flag, take_each, help)
               ->type_name(type)
               ->allow_extra_args(false);
}

kvmcore::Share ParseShare(const std::string& text) {
  const absl::StatusOr<kvmcore::Share> share = kvmcore::sandbox::ParseShare(text);
  if (!share.ok()) throw CLI::ValidationError("--share", std::string(share.status().message()));
  return *share;
}

}  // namespace

std::vector<CLI::Option*> AddCommandFlags(CLI::App& app, CommandFlags& flags) {
  kvmcore::Command& command = flags.command;
  std::vector<CLI::Option*> added(1);
  // As for Docker, a name alone passes our own variable on, if we have it.
  const auto add_variable = [&command](const std::string& text) {
    if (text.empty() || text[0] == '=')
      throw CLI::ValidationError("--env", "expected NAME=VALUE, not " + text);
    if (text.find('=') != std::string::npos) {
      command.environment.push_back(text);
    } else if (const char* own = std::getenv(text.c_str())) {
      command.environment.push_back(text + "=" + own);
    }
  };
  AddRepeatable(app, added[0], "-e,--env", "NAME=VALUE", "Set a variable; repeatable",
                add_variable);
  added.push_back(
      app.add_option("-u,--user", command.user, "Run as this user (default the image's)")
          ->type_name("USER[:GROUP]"));
  added.push_back(app.add_option("-w,--workdir", command.directory,
                                 "Run in this directory (default the image's)")
                      ->type_name("DIR"));
  added.push_back(app.add_flag("-t,--tty", flags.has_terminal, "Give the command a terminal"));
  added.push_back(
      AddTime(app, "--timeout", command.timeout, "Kill it after this long, and exit with 124"));
  return added;
}

std::vector<CLI::Option*> AddIdentityFlags(CLI::App& app, kvmcore::CloneIdentity& identity) {
  const auto set_mac = [&identity](const std::string& text) {
    const auto mac =
        text == "random" ? kvmcore::sandbox::RandomMacAddress() : kvmcore::ParseMacAddress(text);
    if (!mac.ok()) throw CLI::ValidationError("--mac", std::string(mac.status().message()));
    identity.mac = *mac;
  };
  return {app.add_option("--hostname", identity.hostname, "A host name for a sandbox's clone")
              ->type_name("NAME"),
          app.add_option_function<std::string>("--mac", set_mac, "A MAC address for its first card")
              ->type_name("ADDRESS|random")};
}

CLI::Option* AddImageFlags(CLI::App& app, kvmcore::SandboxConfig& config) {
  CLI::Option* root =
      app.add_option("--root", config.root,
                     "A directory, tar file, disk image, container image or docker://NAME")
          ->type_name("IMAGE")
          ->check(FileName());
  app.add_option("--image-dir", config.image_directory,
                 "Where images are kept (default ~/.cache/kvmcore/images)")
      ->type_name("DIR")
      ->check(FileName())
      ->needs(root);
  app.add_flag("--pull", config.pull, "Fetch a docker:// name again")->needs(root);
  return root;
}

CLI::Option* AddRootFlags(CLI::App& app, RootFlags& flags) {
  kvmcore::SandboxConfig& config = flags.config;
  CLI::Option* root = AddImageFlags(app, config);
  CLI::Option* share = nullptr;
  AddRepeatable(app, share, "--share", "DIR:/PATH[,ro]", "Show the guest a directory; repeatable",
                [&config](const std::string& text) { config.shares.push_back(ParseShare(text)); });
  share->needs(root);
  app.add_option("--hostname", config.hostname, "The guest's (default sandbox)")
      ->type_name("NAME")
      ->needs(root);
  app.add_option_function<std::string>(
         "--entrypoint", [&flags](const std::string& text) { flags.entry_point = text; },
         "In the place of the image's; empty for none")
      ->type_name("PROGRAM")
      ->needs(root);
  app.add_flag("--show-console", flags.shows_console, "Copy the guest's console to standard error")
      ->needs(root);
  return root;
}

}  // namespace vmm
