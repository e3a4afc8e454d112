// The flags of each subcommand, and the kinds of value that they take.
#pragma once

#include <map>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "kvmcore/base/units.h"
#include "kvmcore/control/control.h"
#include "program_name.h"
#include "snapshot_name.h"

namespace vmm {

// The words after `--`. CLI11 would take some for its own, such as "[a,b]".
using CommandWords = std::vector<std::string>;

// Each adds a subcommand that leaves its exit status in `status`.
void AddApi(CLI::App& app, ProgramName name, int& status);
// For the jailer, `app` itself gets the flags.
void AddJail(CLI::App& app, ProgramName name, const CommandWords& words, int& status);
void AddCache(CLI::App& app, int& status);
void AddCtl(CLI::App& app, int& status);
void AddRun(CLI::App& app, const CommandWords& words, int& status);
void AddRestore(CLI::App& app, const CommandWords& words, int& status);
void AddFork(CLI::App& app, const CommandWords& words, int& status);
void AddExec(CLI::App& app, const CommandWords& words, int& status);
void AddCopy(CLI::App& app, int& status);
void AddSetUp(CLI::App& app, int& status);
void AddReceive(CLI::App& app, int& status);
void AddCtlMigrate(CLI::App& ctl, const std::shared_ptr<const std::string>& socket, int& status);
void AddCtlSnapshot(CLI::App& ctl, const std::shared_ptr<const std::string>& socket, int& status);
void AddSnapshot(CLI::App& app, int& status);
void AddStoreCommands(CLI::App& snapshot, int& status);
void AddSim(CLI::App& app, int& status);

void AddSnapshotName(CLI::App& app, SnapshotName& name);
void AddStoreFlags(CLI::App& app, kvmcore::StoreOptions& options);
// For a snapshot that may be in a store, and for one that must not be.
CLI::Validator PathOrUrl();
CLI::Validator NotAUrl();

// Turns a size as people write it into a count of bytes.
inline CLI::Validator Size(uint64_t least, uint64_t most) {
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
inline CLI::Validator Count(uint32_t least, uint32_t most) {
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

void AddConfinement(CLI::App& app, kvmcore::ControlOptions& options);
// Under --allow-dir, also allows what another flag has named.
void AllowNamedFile(const std::filesystem::path& path, kvmcore::ControlOptions& options);
void AddCpuBaseline(CLI::App& app, kvmcore::MachineConfig& config);
void AddOnReboot(CLI::App& app, kvmcore::ControlOptions& options);

void AddCacheFlags(CLI::App& app, kvmcore::CacheOptions& cache);
// Gives the machine that cache, unless --allow-dir forbids it.
void UseCache(const kvmcore::CacheOptions& cache, kvmcore::ControlOptions& options);

// Of a request that is made from flags.
inline std::string Body(const nlohmann::json& value) try {
  return value.dump();
} catch (const nlohmann::json::type_error&) {
  throw CLI::ValidationError("names that go through the API must be UTF-8");
}

// An empty name is most often an unset shell variable.
inline CLI::Validator FileName() {
  return {[](const std::string& text) { return text.empty() ? "the file name is empty" : ""; }, ""};
}

// Adds a flag that takes one of the names in `choices`.
template <typename Target, typename Value>
CLI::Option* AddChoice(CLI::App& app, const std::string& flag, Target& target,
                       const std::map<std::string, Value>& choices, const std::string& help) {
  const auto choose = [&target, choices](const std::string& name) { target = choices.at(name); };
  return app.add_option_function<std::string>(flag, choose, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

}  // namespace vmm
