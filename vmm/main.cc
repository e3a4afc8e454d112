// Flags in, one subcommand out.
#include <fcntl.h>

#include <cstdio>
#include <exception>
#include <span>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "commands.h"
#include "control/api_version.h"
#include "flags.h"

namespace vmm {
namespace {

void AddDoctor(CLI::App& app, int& status) {
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Say what this host can do, and how to fix the rest");
  const CLI::Option* json = doctor.add_flag("--json")->description("Print JSON");
  doctor.callback([json, &status] { status = Doctor(json->count() != 0); });
}

// Describing them all to the parser would take a tenth of the time to start a guest.
void AddSubcommandsThatMayBeMeant(std::span<char*> arguments, const CommandWords& words,
                                  CLI::App& app, int& status) {
  const auto is_given = [&](std::string_view word) {
    return std::ranges::find(arguments, word) != arguments.end();
  };
  const bool lists_them = is_given("--help") || is_given("-h");
  const auto add_if_meant = [&](std::string_view name, void (*add)(CLI::App&, int&)) {
    if (lists_them || is_given(name)) add(app, status);
  };
  if (lists_them || is_given("run")) AddRun(app, words, status);
  if (lists_them || is_given("restore")) AddRestore(app, words, status);
  if (lists_them || is_given("fork")) AddFork(app, words, status);
  if (lists_them || is_given("exec")) AddExec(app, words, status);
  if (lists_them || is_given("jail")) AddJail(app, ProgramName::kVmm, words, status);
  add_if_meant("cp", AddCopy);
  add_if_meant("setup", AddSetUp);
  add_if_meant("receive", AddReceive);
  add_if_meant("ctl", AddCtl);
  add_if_meant("snapshot", AddSnapshot);
  add_if_meant("cache", AddCache);
  add_if_meant("doctor", AddDoctor);
  add_if_meant("sim", AddSim);
}

// Takes them off the end of `arguments`, for the subcommands that run a command.
CommandWords TakeCommand(ProgramName name, std::span<char*>& arguments) {
  constexpr std::array<std::string_view, 5> kTakers = {"run", "restore", "fork", "exec", "jail"};
  const bool names_a_taker =
      arguments.size() >= 2 && std::ranges::count(kTakers, arguments[1]) != 0;
  if (!names_a_taker && name != ProgramName::kJailer) return {};
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  if (dashes == arguments.end()) return {};
  CommandWords words(dashes + 1, arguments.end());
  arguments = {arguments.begin(), dashes};
  return words;
}

// Clients read Firecracker's number from the first line.
std::string VersionOf(ProgramName name) {
  if (name == ProgramName::kVmm) return "vmm " KVMCORE_VERSION;
  return fmt::format("{} v{}\n\nkvmcore " KVMCORE_VERSION,
                     name == ProgramName::kJailer ? "Jailer" : "Firecracker",
                     kvmcore::control::kApiVersion);
}

// Otherwise the first file that we open would become a standard stream.
void FillClosedStandardStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace

int Main(std::span<char*> arguments) {
  const ProgramName name = ProgramNameOf(arguments.empty() ? "" : arguments[0]);
  const CommandWords words = TakeCommand(name, arguments);
  int status = kSuccess;
  CLI::App app("Runs virtual machines on KVM.", "vmm");
  app.set_version_flag("--version", VersionOf(name));
  app.require_subcommand(0, 1);
  if (name == ProgramName::kJailer) {
    AddJail(app, name, words, status);
  } else {
    AddApi(app, name, status);
    AddSubcommandsThatMayBeMeant(arguments, words, app, status);
  }
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    std::string message = error.what();  // May repeat the caller's words.
    std::ranges::replace_if(message, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
    std::string command = "vmm";
    for (auto used = app.get_subcommands(); !used.empty(); used = used[0]->get_subcommands()) {
      command += " " + used[0]->get_name();
    }
    fmt::print(stderr, "vmm: {} (see {} --help)\n", message, command);
    return kWrongCall;
  }
  return status;
}

int Fail(const absl::Status& error) {
  std::fputs(fmt::format("vmm: {}\n", std::string(error.message())).c_str(), stderr);
  return kFailure;
}

int Refuse(const absl::Status& error) {
  Fail(error);
  return kWrongCall;
}

}  // namespace vmm

int main(int argc, char** argv) try {
  vmm::FillClosedStandardStreams();
  const int status = vmm::Main({argv, argv + argc});
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  return vmm::Fail(absl::ErrnoToStatus(errno, "cannot write to standard output"));
} catch (const std::exception& error) {
  return vmm::Fail(absl::InternalError(error.what()));
}
