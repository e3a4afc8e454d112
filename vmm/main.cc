// Flags in, one subcommand out.
#include <fcntl.h>

#include <cstdio>
#include <exception>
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

int Main(int argc, char** argv) {
  int status = kSuccess;
  CLI::App app("Runs virtual machines on KVM.", "vmm");
  app.set_version_flag("--version", "vmm " KVMCORE_VERSION);
  app.require_subcommand(0, 1);
  AddApi(app, status);
  AddRun(app, status);
  AddRestore(app, status);
  AddCtl(app, status);
  AddSnapshot(app, status);
  AddCache(app, status);
  AddDoctor(app, status);
  AddSim(app, status);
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
