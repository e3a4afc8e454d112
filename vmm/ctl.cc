// `vmm ctl`, the API's client for people.
#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "stats_report.h"

namespace vmm {
namespace {

using kvmcore::ControlRequest;
using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)

int Ask(const std::string& socket, const ControlRequest& request) {
  const absl::Status status = kvmcore::CallControl(socket, request).status();
  return status.ok() ? kSuccess : Fail(status);
}

void AddStats(CLI::App& ctl, const std::shared_ptr<const std::string>& socket, int& status) {
  CLI::App& stats =
      *ctl.add_subcommand("stats", "Say where the guest's memory is, and what it waits for")
           ->fallthrough();
  CLI::Option* json = stats.add_flag("--json")->description("Print JSON");
  CLI::Option* watch = stats.add_flag("--watch")->description("Print a line each second");
  const CLI::Option* prometheus = stats.add_flag("--prometheus")
                                      ->description("Print Prometheus's text format")
                                      ->excludes(json, watch);
  stats.callback([=, &status] {
    StatsForm form = StatsForm::kText;
    if (json->count() != 0) form = StatsForm::kJson;
    if (prometheus->count() != 0) form = StatsForm::kPrometheus;
    status = watch->count() != 0 ? WatchStats(*socket, form) : PrintStats(*socket, form);
  });
}

}  // namespace

void AddCtl(CLI::App& app, int& status) {
  struct Flags {
    std::string socket;
    uint64_t size = 0;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& ctl = *app.add_subcommand("ctl", "Control a running guest")->require_subcommand(1);
  ctl.add_option("--api-sock", flags->socket, "The socket that its vmm was given")
      ->type_name("SOCKET")
      ->check(FileName())
      ->required();
  const auto add = [&](const char* name, const char* help,
                       const std::function<ControlRequest()>& request) {
    return ctl.add_subcommand(name, help)->fallthrough()->callback([flags, request, &status] {
      status = Ask(flags->socket, request());
    });
  };
  add("pause", "Hold the vCPUs",
      [] { return ControlRequest{"PATCH", "/vm", R"({"state": "Paused"})"}; });
  add("resume", "Let them run",
      [] { return ControlRequest{"PATCH", "/vm", R"({"state": "Resumed"})"}; });
  add("stop", "End the run at once", [] { return ControlRequest{"PUT", "/kvmcore/stop"}; });
  add("cancel", "End the save, the fork or the migration that is under way",
      [] { return ControlRequest{"DELETE", "/kvmcore/snapshot"}; });
  add("take-back",
      "Resume a guest whose migration failed after the hand-over; end the target first",
      [] { return ControlRequest{"DELETE", "/kvmcore/migration", R"({"take_back": true})"}; });
  add("resize", "Ask the guest to have this much hot-plugged memory",
      [flags] {
        if (flags->size % 1_MiB != 0)
          throw CLI::ValidationError("SIZE", "not a whole number of MiB");
        return ControlRequest{"PATCH", "/hotplug/memory",
                              nlohmann::json{{"requested_size_mib", flags->size / 1_MiB}}.dump()};
      })
      ->add_option("SIZE", flags->size)
      ->transform(Size(0, kvmcore::kMaxMemory))
      ->required();
  add("limit", "Change the memory limit",
      [flags] {
        return ControlRequest{"PATCH", "/kvmcore/memory-limit",
                              nlohmann::json{{"limit_bytes", flags->size}}.dump()};
      })
      ->add_option("SIZE", flags->size)
      ->transform(Size(kvmcore::kMinMemoryLimit, kvmcore::kMaxMemory))
      ->required();
  AddCtlSnapshot(ctl, {flags, &flags->socket}, status);
  AddCtlMigrate(ctl, {flags, &flags->socket}, status);
  AddStats(ctl, {flags, &flags->socket}, status);
}

}  // namespace vmm
