// Flags in, one subcommand out.
#include <fcntl.h>

#include <cstdio>
#include <exception>
#include <span>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "commands.h"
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
void AddSubcommandsThatMayBeMeant(std::span<char*> arguments, CLI::App& app, int& status) {
  const auto is_given = [&](std::string_view word) {
    return std::ranges::find(arguments, word) != arguments.end();
  };
  const bool lists_them = is_given("--help") || is_given("-h");
  const auto add_if_meant = [&](std::string_view name, void (*add)(CLI::App&, int&)) {
    if (lists_them || is_given(name)) add(app, status);
  };
  add_if_meant("run", AddRun);
  add_if_meant("restore", AddRestore);
  add_if_meant("fork", AddFork);
  add_if_meant("ctl", AddCtl);
  add_if_meant("snapshot", AddSnapshot);
  add_if_meant("cache", AddCache);
  add_if_meant("doctor", AddDoctor);
  add_if_meant("sim", AddSim);
}

int Main(int argc, char** argv) {
  int status = kSuccess;
  CLI::App app("Runs virtual machines on KVM.", "vmm");
  app.set_version_flag("--version", "vmm " KVMCORE_VERSION);
  app.require_subcommand(0, 1);
  AddApi(app, status);
  AddSubcommandsThatMayBeMeant({argv, argv + argc}, app, status);
  try {
    app.parse(argc, argv);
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

// Otherwise the first file that we open would become a standard stream.
void FillClosedStandardStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace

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
  const int status = vmm::Main(argc, argv);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  return vmm::Fail(absl::ErrnoToStatus(errno, "cannot write to standard output"));
} catch (const std::exception& error) {
  return vmm::Fail(absl::InternalError(error.what()));
}
