// Flags in, one subcommand out.
#include <fcntl.h>

#include <cstdio>
#include <exception>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include "commands.h"

namespace vmm {
namespace {

// Turns a size as people write it into a count of bytes.
CLI::Validator Size(uint64_t least, uint64_t most) {
  const auto to_bytes = [=](std::string& text) -> std::string {
    const absl::StatusOr<uint64_t> size = kvmcore::ParseSize(text);
    if (!size.ok()) return std::string(size.status().message());
    if (*size < least || *size > most) {
      return fmt::format("{} is not between {} and {} (a bare number is MiB)", text,
                         kvmcore::FormatSize(least), kvmcore::FormatSize(most));
    }
    text = std::to_string(*size);
    return "";
  };
  return {to_bytes, ""};
}

// CLI11 alone would read "010" as octal.
CLI::Validator Count(uint32_t least, uint32_t most) {
  const auto to_plain = [=](std::string& text) -> std::string {
    uint32_t count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < least || count > most) {
      return fmt::format("{} is not a number from {} to {}", text, least, most);
    }
    text = std::to_string(count);
    return "";
  };
  return {to_plain, ""};
}

// An empty name is most often an unset shell variable.
CLI::Validator FileName() {
  return {[](const std::string& text) { return text.empty() ? "the file name is empty" : ""; }, ""};
}

void AddRun(CLI::App& app, int& status) {
  const auto config = std::make_shared<kvmcore::MachineConfig>();
  CLI::App& run = *app.add_subcommand("run", "Boot a guest, with its console on this terminal");
  run.footer("On a terminal, Ctrl-] ends the run.");
  run.add_option("--kernel", config->kernel, "A bzImage or ELF kernel")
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
  CLI::Option* limit =
      run.add_option_function<uint64_t>(
             "--memory-limit", [config](uint64_t bytes) { config->memory_limit = bytes; },
             "Use at most this much host memory for the guest's, and swap the rest")
          ->type_name("SIZE")
          ->transform(Size(kvmcore::kMinMemoryLimit, kvmcore::kMaxMemory));
  run.add_option("--swap-dir", config->swap_directory,
                 "Where the swap file goes (default /var/tmp)")
      ->type_name("DIR")
      ->check(FileName())
      ->needs(limit);
  run.add_flag_callback(
      "--no-async-faults", [config] { config->async_page_faults = false; },
      "Do not let the guest run other tasks while one waits for a page");
  run.add_flag("--allow-software-kvm", config->allow_software_kvm,
               "Try Linux even on a KVM with no VMX or SVM behind it");
  run.callback([config, &status] { status = Run(*config); });
}

void AddDoctor(CLI::App& app, int& status) {
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Say what this host can do, and how to fix the rest");
  const CLI::Option* json = doctor.add_flag("--json")->description("Print JSON");
  doctor.callback([json, &status] { status = Doctor(json->count() != 0); });
}

void AddSimSplit(CLI::App& sim, int& status) {
  using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)
  using enum kvmcore::Backing;
  static const std::map<std::string, kvmcore::Backing> backings = {
      {"pages", kPages}, {"4k", kPages}, {"thp", kLevel2Blocks}, {"1g", kLevel1Blocks}};
  const auto scenario = std::make_shared<kvmcore::SplitScenario>();
  CLI::App& split =
      *sim.add_subcommand("split", "What dirty logging costs in arm64 stage-2 tables");
  split.add_option("--memory", scenario->memory, "The slot's size (default 64G)")
      ->type_name("SIZE")
      ->transform(Size(4_KiB, 1_TiB));
  split
      .add_option_function<std::string>(
          "--backing",
          [scenario](const std::string& name) { scenario->backing = backings.at(name); },
          "What maps it at first (default thp)")
      ->transform(CLI::IsMember(backings, CLI::ignore_case));
  split.add_option("--granule", scenario->granule, "4K, 16K or 64K (default 4K)")
      ->type_name("SIZE")
      ->transform(Size(4_KiB, 64_KiB));
  split.add_option("--address-bits", scenario->address_bits, "40 or 48 (default 48)")
      ->type_name("N")
      ->transform(Count(40, 48));
  split.add_flag("--clear", scenario->as_log_is_cleared,
                 "Split in 64-page pieces, as the log is cleared");
  const CLI::Option* json = split.add_flag("--json")->description("Print JSON");
  split.callback([scenario, json, &status] { status = SimSplit(*scenario, json->count() != 0); });
}

int Main(int argc, char** argv) {
  int status = kSuccess;
  CLI::App app("Runs virtual machines on KVM.", "vmm");
  app.set_version_flag("--version", "vmm " KVMCORE_VERSION);
  app.require_subcommand(0, 1);
  AddRun(app, status);
  AddDoctor(app, status);
  AddSimSplit(*app.add_subcommand("sim", "Run a page-table model")->require_subcommand(1), status);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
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

}  // namespace vmm

int main(int argc, char** argv) try {
  vmm::FillClosedStandardStreams();
  const int status = vmm::Main(argc, argv);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  return vmm::Fail(absl::ErrnoToStatus(errno, "cannot write to standard output"));
} catch (const std::exception& error) {
  return vmm::Fail(absl::InternalError(error.what()));
}
