// `vmm jail`, and the same under the name of Firecracker's jailer, whose flags these are.
#include <sys/resource.h>

#include <fstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "commands.h"
#include "flags.h"
#include "jail/jail.h"

namespace vmm {
namespace {

namespace fs = std::filesystem;

struct JailFlags {
  std::string id;
  fs::path base = "/srv/jailer";
  fs::path parent_cgroup;
  std::vector<std::string> cgroup_settings;
  std::vector<std::string> resource_limits;
  JailOptions options;
};

std::pair<std::string, std::string> SplitSetting(const char* flag, const std::string& text) {
  std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  const bool is_one_name = !parts.first.empty() && parts.first.find('/') == std::string::npos;
  if (!is_one_name || parts.second.empty())
    throw CLI::ValidationError(flag, "expected NAME=VALUE, not " + text);
  return parts;
}

std::map<int, uint64_t> ParseResourceLimits(const std::vector<std::string>& texts) {
  std::map<int, uint64_t> limits = {{RLIMIT_NOFILE, 2048}};
  for (const std::string& text : texts) {
    const auto [name, value] = SplitSetting("--resource-limit", text);
    uint64_t most = 0;
    if ((name != "fsize" && name != "no-file") || !absl::SimpleAtoi(value, &most)) {
      throw CLI::ValidationError("--resource-limit",
                                 "expected fsize=BYTES or no-file=N, not " + text);
    }
    limits[name == "fsize" ? RLIMIT_FSIZE : RLIMIT_NOFILE] = most;
  }
  return limits;
}

// One that passes controllers down, as the parent of any jail with settings does, takes none.
bool TakesProcesses(const fs::path& cgroup) {
  std::ifstream controllers(cgroup / "cgroup.subtree_control");
  std::string first;
  return controllers.is_open() && !(controllers >> first);
}

// With no settings the parent itself is joined. Only the jailer passes over one that was asked for
// and is not there.
fs::path ChooseCgroup(const JailFlags& flags, const std::string& program, ProgramName name) {
  const bool was_asked_for = !flags.parent_cgroup.empty();
  const fs::path parent = was_asked_for ? flags.parent_cgroup : fs::path(program);
  if (parent.is_absolute() || std::ranges::count(parent, "..") != 0) {
    throw CLI::ValidationError("--parent-cgroup",
                               "expected a path below /sys/fs/cgroup, with no slash first");
  }
  if (!flags.cgroup_settings.empty()) return parent / flags.id;
  const fs::path place = "/sys/fs/cgroup" / parent;
  if (!was_asked_for) return TakesProcesses(place) ? parent : "";
  std::error_code ignored;
  const bool is_there = exists(place / "cgroup.procs", ignored);
  return is_there || name != ProgramName::kJailer ? parent : "";
}

JailOptions OptionsFrom(const JailFlags& flags, ProgramName name) {
  const auto is_in_an_id = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (flags.id.empty() || flags.id.size() > 64 || !std::ranges::all_of(flags.id, is_in_an_id)) {
    throw CLI::ValidationError("--id", "expected 1 to 64 letters, digits and hyphens");
  }
  JailOptions options = flags.options;
  const std::string program = options.program.empty() ? "vmm" : options.program.filename();
  options.root = absolute(flags.base) / program / flags.id / "root";
  options.pid_file = program + ".pid";
  options.cgroup = ChooseCgroup(flags, program, name);
  for (const std::string& text : flags.cgroup_settings)
    options.cgroup_settings.push_back(SplitSetting("--cgroup", text));
  options.resource_limits = ParseResourceLimits(flags.resource_limits);
  if (name != ProgramName::kJailer) {
    options.has_new_network = options.has_new_users = options.has_new_pids = options.waits = true;
  }
  return options;
}

int RunInJail(const JailOptions& options, const std::string& id, CommandWords words) {
  const uint64_t start =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  if (const absl::Status entered = EnterJail(options); !entered.ok()) return Fail(entered);

  const bool serves_the_api = words.empty() || words[0].starts_with('-');
  if (serves_the_api) {
    words.insert(words.begin(), {"--id", id, "--start-time-us", std::to_string(start),
                                 "--start-time-cpu-us", "0"});
  }
  words.insert(words.begin(), options.program.empty() ? "vmm" : "/" / options.program.filename());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  if (options.program.empty()) return Main(std::span(arguments).first(words.size()));

  execv(arguments[0], arguments.data());
  const bool lacks_its_loader = errno == ENOENT;
  const absl::Status failure =
      kvmcore::ErrnoError("cannot run {} in the jail", kvmcore::Quote(words[0]));
  return Fail(lacks_its_loader
                  ? kvmcore::WithCure(failure, "it must be static, as kvmcore's firecracker is")
                  : failure);
}

}  // namespace

void AddJail(CLI::App& app, ProgramName name, const CommandWords& words, int& status) {
  const auto flags = std::make_shared<JailFlags>();
  JailOptions& options = flags->options;
  const bool is_the_jailer = name == ProgramName::kJailer;
  CLI::App& jail =
      is_the_jailer
          ? app
          : *app.add_subcommand("jail", "Run vmm in a root, namespaces and a cgroup of its own");
  jail.footer("What follows -- is for the jailed program: a subcommand, or the flags of the API.");

  jail.add_option("--id", flags->id, "The jail's name")->required();
  jail.add_option("--uid", options.user, "The user to become; give each tenant another")
      ->transform(Count(0, UINT32_MAX - 1))
      ->required();
  jail.add_option("--gid", options.group, "The group to become")
      ->transform(Count(0, UINT32_MAX - 1))
      ->required();
  jail.add_option("--exec-file", options.program,
                  "A static program to copy in and run, in the place of this one")
      ->type_name("FILE")
      ->check(CLI::ExistingFile.description(""))
      ->required(is_the_jailer);
  jail.add_option("--chroot-base-dir", flags->base,
                  "The root is DIR/PROGRAM/ID/root (default /srv/jailer)")
      ->type_name("DIR")
      ->check(FileName());
  jail.add_option("--netns", options.network, "A network namespace to join")
      ->type_name("FILE")
      ->check(FileName());
  jail.add_option("--cgroup", flags->cgroup_settings, "Such as memory.max=1G; repeatable")
      ->type_name("FILE=VALUE")
      ->allow_extra_args(false);
  jail.add_option("--parent-cgroup", flags->parent_cgroup,
                  "Where that cgroup goes (default PROGRAM)")
      ->type_name("PATH");
  jail.add_option("--cgroup-version")
      ->description("Either way, only a host with version 2 will do")
      ->check(CLI::IsMember({"1", "2"}));
  jail.add_option("--resource-limit", flags->resource_limits,
                  "fsize=BYTES or no-file=N (default 2048); repeatable")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  jail.add_flag("--daemonize", options.is_a_daemon,
                "Go on in the background, with no input or output");
  jail.add_flag("--new-pid-ns", options.has_new_pids,
                "Make a PID namespace, as vmm jail always does");
  jail.add_flag("--share-cache", options.shares_cache,
                "Share the page cache with this user's other jails");
  jail.callback([=, &status] { status = RunInJail(OptionsFrom(*flags, name), flags->id, words); });
}

}  // namespace vmm
