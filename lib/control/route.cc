#include "control/route.h"

#include "control/agent_route.h"
#include "control/cpu_config.h"
#include "control/device_routes.h"
#include "control/fork_route.h"
#include "control/machine_routes.h"
#include "control/migration_routes.h"
#include "control/snapshot_routes.h"

namespace kvmcore::control {
namespace {

// These three make a `Route::Handler` of each kind of function that serves a route.

// One that changes the settings. It works on a copy, so that a request that fails changes nothing.
template <void (*kChange)(Fields&, Settings&)>
absl::StatusOr<Answer> Configure(Instance& instance, Fields& body) {
  Settings settings = instance.settings();
  kChange(body, settings);
  RETURN_IF_ERROR(body.Finish());
  instance.Keep(std::move(settings));
  return Answer();
}

// One that acts, and has nothing to say.
template <absl::Status (*kAct)(Instance&, Fields&)>
absl::StatusOr<Answer> Act(Instance& instance, Fields& body) {
  RETURN_IF_ERROR(kAct(instance, body));
  return Answer();
}

// One that takes no body.
template <absl::StatusOr<std::string> (*kDescribe)(const Instance&)>
absl::StatusOr<Answer> Get(Instance& instance, Fields& /*body*/) {
  ASSIGN_OR_RETURN(std::string description, kDescribe(instance));
  return Answer{.body = std::move(description)};
}

using enum When;

// Each row is a method, a path, when it is allowed, its handler, and its section of the file.
constexpr auto kRoutes = std::to_array<Route>({
    {"PUT", "/logger", kBeforeStart, Act<PutLogger>, "logger"},
    {"PUT", "/metrics", kBeforeStart, Act<PutMetrics>, "metrics"},
    {"PUT", "/machine-config", kBeforeStart, Configure<SetMachine>, "machine-config"},
    {"PUT", kCpuConfigPath, kBeforeStart, Configure<SetCpuConfig>, "cpu-config"},
    {"PUT", "/boot-source", kBeforeStart, Configure<SetBootSource>, "boot-source"},
    {"PUT", "/drives/{drive_id}", kBeforeStart, Configure<SetDrive>, "drives"},
    {"PUT", "/network-interfaces/{iface_id}", kBeforeStart, Configure<SetNetwork>,
     "network-interfaces"},
    {"PUT", "/mmds/config", kBeforeStart, Configure<SetMetadataService>, "mmds-config"},
    {"PUT", "/pmem/{id}", kBeforeStart, Configure<SetPmem>, "pmem"},
    {"PUT", "/serial", kBeforeStart, Act<PutSerial>},
    {"PUT", "/vsock", kBeforeStart, Configure<SetVsock>, "vsock"},
    {"PUT", "/entropy", kBeforeStart, Configure<SetEntropy>, "entropy"},
    {"PUT", "/balloon", kBeforeStart, Configure<SetBalloon>, "balloon"},
    {"PUT", "/hotplug/memory", kBeforeStart, Configure<SetHotplug>, "memory-hotplug"},
    {"PUT", "/kvmcore/config", kBeforeStart, Configure<SetOwnOptions>, "kvmcore"},
    {"PATCH", "/machine-config", kBeforeStart, Configure<ChangeMachine>},

    {"PUT", "/snapshot/load", kBeforeStart, Act<LoadSnapshot>},
    {"PUT", "/snapshot/create", kAfterStart, Act<CreateSnapshot>},
    {"PUT", kSnapshotPath, kAfterStart, Act<SaveToDirectory>},
    {"GET", kSnapshotPath, kAfterStart, Get<GetProgress>},
    {"DELETE", kSnapshotPath, kAfterStart, Act<CancelSave>},
    {"PUT", kForkPath, kAfterStart, HandOverFork},
    {"PUT", kAgentPath, kAfterStart, DialAgent},
    {"PUT", kMigrationPath, kAfterStart, Migrate},
    {"GET", kMigrationPath, kAfterStart, Get<GetMigration>},
    {"DELETE", kMigrationPath, kAfterStart, Act<CancelMigration>},

    {"PUT", "/actions", kAlways, Act<PutAction>},
    {"PUT", kStopPath, kAlways, Act<PutStop>},
    {"PUT", "/mmds", kAlways, PutMetadata},
    {"PATCH", "/mmds", kAlways, PatchMetadata},
    {"PATCH", "/vm", kAfterStart, Act<PatchVm>},
    {"PATCH", "/drives/{drive_id}", kAfterStart, Act<PatchDrive>},
    {"PATCH", "/network-interfaces/{iface_id}", kAfterStart, Act<PatchNetwork>},
    {"PATCH", "/pmem/{id}", kAfterStart, Act<PatchPmem>},
    {"PATCH", "/balloon/hinting/start", kAfterStart, Act<StartHinting>},
    {"PATCH", "/balloon/hinting/stop", kAfterStart, Act<StopHinting>},
    {"PATCH", "/balloon", kAfterStart, Act<PatchBalloon>},
    {"PATCH", "/balloon/statistics", kAfterStart, Act<PatchBalloonStats>},
    {"PATCH", "/hotplug/memory", kAfterStart, Act<PatchHotplug>},
    {"PATCH", "/kvmcore/memory-limit", kAfterStart, Act<PatchMemoryLimit>},

    {"GET", "/", kAlways, Get<GetInstance>},
    {"GET", "/version", kAlways, Get<GetVersion>},
    {"GET", "/vm/config", kAlways, Get<GetSettings>},
    {"GET", "/machine-config", kAlways, Get<GetMachine>},
    {"GET", "/mmds", kAlways, Get<GetMetadata>},
    {"GET", "/balloon/hinting/status", kAfterStart, Get<GetHinting>},
    {"GET", "/balloon", kAlways, Get<GetBalloon>},
    {"GET", "/balloon/statistics", kAfterStart, Get<GetBalloonStats>},
    {"GET", "/hotplug/memory", kAfterStart, Get<GetHotplug>},
    {"GET", "/kvmcore/stats", kAfterStart, Get<GetStats>},
});

}  // namespace

std::span<const Route> Routes() { return kRoutes; }

absl::Status CheckTime(const Instance& instance, When when) {
  const bool has_started = instance.machine() != nullptr;
  const When now = has_started ? When::kAfterStart : When::kBeforeStart;
  if (when == When::kAlways || when == now) return absl::OkStatus();
  // Clients match on these words.
  return FailedPrecondition("The requested operation is not supported {} starting the microVM.",
                            has_started ? "after" : "before");
}

}  // namespace kvmcore::control
