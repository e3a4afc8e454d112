// `vmm ctl snapshot`.
#include <atomic>
#include <future>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "json_output.h"
#include "progress_line.h"
#include "signals.h"

namespace vmm {
namespace {

using kvmcore::CallControl;
using kvmcore::ControlRequest;

constexpr auto kSnapshotRoute = "/kvmcore/snapshot";

struct SnapshotFlags {
  std::string directory;
  bool diff = false;
  bool raw = false;
  bool with_disks = false;
  bool live = false;
  bool json = false;
};

absl::Status SaveWithProgress(const std::string& socket, const SnapshotFlags& flags) {
  nlohmann::json body = {{"directory", std::filesystem::absolute(flags.directory).native()}};
  const ControlRequest cancel = {.method = "DELETE", .path = kSnapshotRoute, .body = Body(body)};
  body["diff"] = flags.diff;
  body["format"] = flags.raw ? "raw" : "packed";
  // An older vmm does not know these keys.
  if (flags.with_disks) body["with_disks"] = true;
  if (flags.live) body["live"] = true;
  const ControlRequest save = {.method = "PUT", .path = kSnapshotRoute, .body = Body(body)};

  EndSignals signals;
  std::atomic<bool> is_interrupted = false;
  const std::jthread watcher = signals.Watch([&] { is_interrupted = true; });
  auto answer = std::async(std::launch::async, CallControl, socket, save);
  ProgressLine line("saving");
  while (answer.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
    // Again and again, since ours may still be waiting behind another.
    if (is_interrupted) CallControl(socket, cancel).IgnoreError();
    if (!ProgressLine::visible()) continue;
    const nlohmann::json progress =
        nlohmann::json::parse(CallControl(socket, {"GET", kSnapshotRoute}).value_or("{}"));
    line(progress.value("done_bytes", uint64_t{0}), progress.value("total_bytes", uint64_t{0}));
  }
  return answer.get().status();
}

int ReportPause(const std::string& socket, bool json) {
  const absl::StatusOr<std::string> stats = CallControl(socket, {"GET", "/kvmcore/stats"});
  if (!stats.ok()) return Fail(stats.status());
  const nlohmann::json::json_pointer place("/saves/latest_pause_us");
  const uint64_t microseconds = nlohmann::json::parse(*stats).value(place, uint64_t{0});
  if (json) {
    PrintJson({{"pause_us", microseconds}});
  } else {
    fmt::print("the guest was held for {:.1f} ms\n", static_cast<double>(microseconds) / 1e3);
  }
  return kSuccess;
}

int AskForSnapshot(const std::string& socket, const SnapshotFlags& flags) {
  if (const absl::Status saved = SaveWithProgress(socket, flags); !saved.ok()) return Fail(saved);
  return flags.live || flags.json ? ReportPause(socket, flags.json) : kSuccess;
}

}  // namespace

void AddCtlSnapshot(CLI::App& ctl, const std::shared_ptr<const std::string>& socket, int& status) {
  const auto flags = std::make_shared<SnapshotFlags>();
  CLI::App& snapshot =
      *ctl.add_subcommand("snapshot", "Save the guest, which then goes on")->fallthrough();
  snapshot.add_option("DIR", flags->directory)->check(NotAUrl())->required();
  snapshot.add_flag("--live", flags->live, "While it runs, holding it only for its last changes");
  snapshot.add_flag("--diff", flags->diff,
                    "Only what has changed since its last snapshot or restore");
  snapshot.add_flag("--raw", flags->raw, "As a sparse image, and not packed");
  snapshot.add_flag("--with-disks", flags->with_disks,
                    "All of every disk too, and not only the overlays");
  snapshot.add_flag("--json", flags->json, "Print JSON, with how long it was held");
  snapshot.callback([=, &status] { status = AskForSnapshot(*socket, *flags); });
}

}  // namespace vmm
