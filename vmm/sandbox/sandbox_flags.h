// The flags that have to do with a sandbox, on the subcommands that run a guest.
#pragma once

#include "flags.h"
#include "kvmcore/sandbox/sandbox.h"

namespace vmm {

struct CommandFlags {
  kvmcore::Command command = {};
  bool has_terminal = false;
};

struct RootFlags {
  kvmcore::SandboxConfig config = {};
  std::optional<std::string> entry_point = {};
  bool shows_console = false;
};

// Each of these returns the options that it has added.
std::vector<CLI::Option*> AddCommandFlags(CLI::App& app, CommandFlags& flags);
std::vector<CLI::Option*> AddIdentityFlags(CLI::App& app, kvmcore::CloneIdentity& identity);
// The first adds only those that find the image. The others of each need the one that it returns.
CLI::Option* AddImageFlags(CLI::App& app, kvmcore::SandboxConfig& config);
CLI::Option* AddRootFlags(CLI::App& app, RootFlags& flags);

}  // namespace vmm
