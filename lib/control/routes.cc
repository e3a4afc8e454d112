#include "control/routes.h"

#include "control/describe.h"
#include "control/snapshot_routes.h"

namespace kvmcore::control {
namespace {

using Answer = absl::StatusOr<std::string>;
using Handler = Answer (*)(Instance&, Fields&);

Answer NoContent(const absl::Status& status) { return status.ok() ? Answer("") : status; }

// A request that fails changes nothing.
template <void (*kChange)(Fields&, Settings&)>
Answer Configure(Instance& instance, Fields& fields) {
  Settings settings = instance.settings();
  kChange(fields, settings);
  RETURN_IF_ERROR(fields.Finish());
  instance.Keep(std::move(settings));
  return "";
}

template <absl::Status (*kAct)(Instance&, Fields&)>
Answer Act(Instance& instance, Fields& fields) {
  return NoContent(kAct(instance, fields));
}

Answer PutLogger(Instance& instance, Fields& fields) {
  return NoContent(instance.log().Configure(fields));
}
Answer PutMetrics(Instance& instance, Fields& fields) {
  return NoContent(instance.metrics().Configure(fields));
}

Answer GetInstance(Instance& instance, Fields&) {
  const Machine* machine = instance.machine();
  return DescribeInstance(instance.id(), machine ? machine->state() : MachineState::kCreated);
}
Answer GetVersion(Instance&, Fields&) { return DescribeVersion(); }
Answer GetSettings(Instance& instance, Fields&) { return DescribeSettings(instance.settings()); }
Answer GetMachine(Instance& instance, Fields&) { return DescribeMachine(instance.settings()); }
Answer GetProgress(Instance& instance, Fields&) { return instance.DescribeProgress(); }
Answer GetStats(Instance& instance, Fields&) { return instance.DescribeStats(); }

Answer GetBalloon(Instance& instance, Fields&) {
  const std::optional<BalloonConfig> balloon = instance.settings().machine.balloon;
  if (!balloon) return FailedPrecondition("there is no balloon");
  return DescribeBalloon(*balloon);
}

Answer GetBalloonStats(Instance& instance, Fields&) {
  ASSIGN_OR_RETURN(const BalloonStatus status, instance.machine()->balloon());
  if (instance.machine()->config().balloon.value_or(BalloonConfig()).stats_interval.count() == 0) {
    return FailedPrecondition("the balloon was made without statistics");
  }
  return DescribeBalloonStats(status);
}

Answer GetHotplug(Instance& instance, Fields&) {
  ASSIGN_OR_RETURN(const HotplugStatus status, instance.machine()->hotplug());
  return DescribeHotplug(instance.machine()->config().hotplug.value_or(HotplugConfig()), status);
}

// For a body of one number.
absl::StatusOr<uint64_t> OnlyNumber(Fields& fields, const char* key, uint64_t most) {
  fields.Require({key});
  const uint64_t number = fields.Number(key, 0, most).value_or(0);
  RETURN_IF_ERROR(fields.Finish());
  return number;
}

Answer PatchBalloon(Instance& instance, Fields& fields) {
  ASSIGN_OR_RETURN(const uint64_t size, OnlyNumber(fields, "amount_mib", kMaxMebibytes));
  return NoContent(instance.machine()->SetBalloon(size * 1_MiB));
}

Answer PatchBalloonStats(Instance& instance, Fields& fields) {
  ASSIGN_OR_RETURN(const uint64_t seconds,
                   OnlyNumber(fields, "stats_polling_interval_s", UINT16_MAX));
  return NoContent(instance.machine()->SetBalloonStatsInterval(std::chrono::seconds(seconds)));
}

Answer PatchHotplug(Instance& instance, Fields& fields) {
  ASSIGN_OR_RETURN(const uint64_t size, OnlyNumber(fields, "requested_size_mib", kMaxMebibytes));
  return NoContent(instance.machine()->SetHotplug(size * 1_MiB));
}

Answer PatchMemoryLimit(Instance& instance, Fields& fields) {
  ASSIGN_OR_RETURN(const uint64_t size, OnlyNumber(fields, "limit_bytes", kMaxMemory));
  return NoContent(instance.machine()->SetMemoryLimit(size));
}

Answer PatchDrive(Instance& instance, Fields& fields) {
  fields.Refuse("rate_limiter");
  const std::string id = fields.Text("drive_id").value_or("");
  const std::optional<std::string> path = fields.Path("path_on_host");
  RETURN_IF_ERROR(fields.Finish());
  return NoContent(path ? instance.machine()->ReplaceDisk(id, *path) : absl::OkStatus());
}

Answer PatchVm(Instance& instance, Fields& fields) {
  fields.Require({"state"});
  const bool pause = fields.Choice("state", {"Paused", "Resumed"}) == 0;
  RETURN_IF_ERROR(fields.Finish());
  pause ? instance.machine()->Pause() : instance.machine()->Resume();
  return "";
}

Answer PutStop(Instance& instance, Fields& fields) {
  RETURN_IF_ERROR(fields.Finish());
  instance.Stop();
  return "";
}

enum class When : uint8_t { kAlways, kBeforeStart, kAfterStart };

absl::Status CheckTime(const Instance& instance, When when) {
  const bool started = instance.machine() != nullptr;
  if (when == When::kAlways || started == (when == When::kAfterStart)) return absl::OkStatus();
  // Clients match on these words.
  return FailedPrecondition("The requested operation is not supported {} starting the microVM.",
                            started ? "after" : "before");
}

Answer PutAction(Instance& instance, Fields& fields) {
  fields.Require({"action_type"});
  const std::optional<size_t> action =
      fields.Choice("action_type", {"InstanceStart", "FlushMetrics", "SendCtrlAltDel"});
  RETURN_IF_ERROR(fields.Finish());
  RETURN_IF_ERROR(CheckTime(instance, action == 0 ? When::kBeforeStart : When::kAfterStart));
  if (action == 0) return NoContent(instance.Boot());
  return NoContent(action == 1 ? instance.metrics().Flush() : instance.machine()->SendCtrlAltDel());
}

struct Route {
  std::string_view method;
  std::string_view path;  // May end in `{key}`, for an id that the body repeats under that key.
  When when;
  Handler handler;
  const char* section = nullptr;  // Of the file. With an id, it is a list.
};

using enum When;

constexpr std::string_view kStopPath = "/kvmcore/stop";

// Sections are applied in this order.
constexpr auto kRoutes = std::to_array<Route>({
    {"PUT", "/logger", kBeforeStart, PutLogger, "logger"},
    {"PUT", "/metrics", kBeforeStart, PutMetrics, "metrics"},
    {"PUT", "/machine-config", kBeforeStart, Configure<SetMachine>, "machine-config"},
    {"PUT", "/boot-source", kBeforeStart, Configure<SetBootSource>, "boot-source"},
    {"PUT", "/drives/{drive_id}", kBeforeStart, Configure<SetDrive>, "drives"},
    {"PUT", "/network-interfaces/{iface_id}", kBeforeStart, Configure<SetNetwork>,
     "network-interfaces"},
    {"PUT", "/vsock", kBeforeStart, Configure<SetVsock>, "vsock"},
    {"PUT", "/entropy", kBeforeStart, Configure<SetEntropy>, "entropy"},
    {"PUT", "/balloon", kBeforeStart, Configure<SetBalloon>, "balloon"},
    {"PUT", "/hotplug/memory", kBeforeStart, Configure<SetHotplug>, "memory-hotplug"},
    {"PUT", "/kvmcore/config", kBeforeStart, Configure<SetOwnOptions>, "kvmcore"},
    {"PATCH", "/machine-config", kBeforeStart, Configure<ChangeMachine>},
    {"PUT", "/snapshot/load", kBeforeStart, Act<LoadSnapshot>},
    {"PUT", "/snapshot/create", kAfterStart, Act<CreateSnapshot>},
    {"PUT", "/kvmcore/snapshot", kAfterStart, Act<SaveToDirectory>},
    {"GET", "/kvmcore/snapshot", kAfterStart, GetProgress},
    {"PUT", "/actions", kAlways, PutAction},
    {"PUT", kStopPath, kAlways, PutStop},
    {"GET", "/", kAlways, GetInstance},
    {"GET", "/version", kAlways, GetVersion},
    {"GET", "/vm/config", kAlways, GetSettings},
    {"GET", "/machine-config", kAlways, GetMachine},
    {"GET", "/balloon", kAlways, GetBalloon},
    {"GET", "/balloon/statistics", kAfterStart, GetBalloonStats},
    {"GET", "/hotplug/memory", kAfterStart, GetHotplug},
    {"GET", "/kvmcore/stats", kAfterStart, GetStats},
    {"PATCH", "/vm", kAfterStart, PatchVm},
    {"PATCH", "/drives/{drive_id}", kAfterStart, PatchDrive},
    {"PATCH", "/balloon", kAfterStart, PatchBalloon},
    {"PATCH", "/balloon/statistics", kAfterStart, PatchBalloonStats},
    {"PATCH", "/hotplug/memory", kAfterStart, PatchHotplug},
    {"PATCH", "/kvmcore/memory-limit", kAfterStart, PatchMemoryLimit},
});

std::string_view PathOf(const ControlRequest& request) {
  std::string_view path = request.path;
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string IdKey(const Route& route) {
  const size_t brace = route.path.find('{');
  return brace == std::string_view::npos
             ? ""
             : std::string(route.path.substr(brace + 1, route.path.size() - brace - 2));
}

}  // namespace

bool IsStop(const ControlRequest& request) { return PathOf(request) == kStopPath; }

Answer Dispatch(Instance& instance, const ControlRequest& request) {
  const std::string_view path = PathOf(request);
  for (const Route& route : kRoutes) {
    const std::string_view fixed = route.path.substr(0, route.path.find('{'));
    const std::string key = IdKey(route);
    if (request.method != route.method || !(key.empty() ? path == fixed : path.starts_with(fixed)))
      continue;
    RETURN_IF_ERROR(CheckTime(instance, route.when));
    if (route.method == "GET" && !request.body.empty()) return InvalidArgument("a GET has no body");
    ASSIGN_OR_RETURN(Fields fields, Fields::Parse(request.body.empty() ? "{}" : request.body));
    if (!key.empty() && fields.Text(key.c_str()) != path.substr(fixed.size())) {
      return InvalidArgument("{}: this must repeat the id in the path", key);
    }
    return route.handler(instance, fields);
  }
  return NotFound("kvmcore does not support {}",
                  Quote(fmt::format("{} {}", request.method, path).substr(0, 128)));
}

absl::Status ApplyConfigFile(Instance& instance, const std::string& text) {
  RETURN_IF_ERROR(CheckTime(instance, kBeforeStart));
  ASSIGN_OR_RETURN(Fields file, Fields::Parse(text));
  file.Require({"boot-source"});
  for (const char* section : {"cpu-config", "mmds-config", "pmem"}) file.Refuse(section);
  std::vector<std::pair<Handler, Fields>> steps;
  for (const Route& route : kRoutes) {
    if (route.section == nullptr) continue;
    const std::string key = IdKey(route);
    if (key.empty()) {
      if (std::optional<Fields> body = file.Object(route.section))
        steps.emplace_back(route.handler, *body);
      continue;
    }
    std::set<std::optional<std::string>> ids;
    for (Fields& body : file.Objects(route.section)) {
      if (!ids.insert(body.Text(key.c_str())).second)
        body.Fail(key, "an earlier entry has this id");
      steps.emplace_back(route.handler, body);
    }
  }
  RETURN_IF_ERROR(file.Finish());
  for (auto& [handler, body] : steps) RETURN_IF_ERROR(handler(instance, body).status());
  return absl::OkStatus();
}

std::vector<std::string> ListRoutes() {
  std::vector<std::string> routes;
  routes.reserve(kRoutes.size());
  for (const Route& route : kRoutes)
    routes.push_back(fmt::format("{} {}", route.method, route.path));
  return routes;
}

}  // namespace kvmcore::control
