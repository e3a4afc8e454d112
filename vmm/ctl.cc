// `vmm ctl`, the API's client for people.
#include <future>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "progress_line.h"
#include "stats_report.h"

namespace vmm {
namespace {

using kvmcore::ControlRequest;
using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)

int Ask(const std::string& socket, const ControlRequest& request) {
  const absl::Status status = kvmcore::CallControl(socket, request).status();
  return status.ok() ? kSuccess : Fail(status);
}

struct SnapshotFlags {
  std::string directory;
  bool diff = false;
  bool raw = false;
  bool with_disks = false;
};

int AskForSnapshot(const std::string& socket, const SnapshotFlags& flags) {
  nlohmann::json body = {{"directory", std::filesystem::absolute(flags.directory).native()},
                         {"diff", flags.diff},
                         {"format", flags.raw ? "raw" : "packed"}};
  if (flags.with_disks) body["with_disks"] = true;  // An older vmm does not know the key.
  auto answer = std::async(std::launch::async, kvmcore::CallControl, socket,
                           ControlRequest{"PUT", "/kvmcore/snapshot", Body(body)});
  {
    ProgressLine line("saving");
    while (ProgressLine::visible() &&
           answer.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
      const nlohmann::json progress = nlohmann::json::parse(
          kvmcore::CallControl(socket, {"GET", "/kvmcore/snapshot"}).value_or("{}"));
      line(progress.value("done_bytes", uint64_t{0}), progress.value("total_bytes", uint64_t{0}));
    }
  }
  const absl::Status status = answer.get().status();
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
    SnapshotFlags snapshot;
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
  CLI::App& snapshot =
      *ctl.add_subcommand("snapshot", "Save the guest, which then goes on")->fallthrough();
  snapshot.add_option("DIR", flags->snapshot.directory)->check(FileName())->required();
  snapshot.add_flag("--diff", flags->snapshot.diff,
                    "Only what has changed since its last snapshot or restore");
  snapshot.add_flag("--raw", flags->snapshot.raw, "As a sparse image, and not packed");
  snapshot.add_flag("--with-disks", flags->snapshot.with_disks,
                    "All of every disk too, and not only the overlays");
  snapshot.callback([flags, &status] { status = AskForSnapshot(flags->socket, flags->snapshot); });
  AddStats(ctl, {flags, &flags->socket}, status);
}

}  // namespace vmm
