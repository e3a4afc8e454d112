#include "control/metrics.h"

#include <poll.h>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "base/thread.h"
#include "control/output_file.h"

namespace kvmcore::control {
namespace {

struct CountedRoute {
  std::string group() const { return absl::AsciiStrToLower(method) + "_api_requests."; }
  bool counts_failures() const { return std::string_view(method) != "GET"; }

  const char* method;
  std::string_view path;  // Or how it begins, unless it is the root.
  const char* name;
};

constexpr auto kCountedRoutes = std::to_array<CountedRoute>({
    {"GET", "/", "instance_info"},
    {"GET", "/machine-config", "machine_cfg"},
    {"GET", "/mmds", "mmds"},
    {"GET", "/version", "vmm_version"},
    {"GET", "/hotplug/memory", "hotplug_memory"},
    {"PATCH", "/drives", "drive"},
    {"PATCH", "/network-interfaces", "network"},
    {"PATCH", "/machine-config", "machine_cfg"},
    {"PATCH", "/mmds", "mmds"},
    {"PATCH", "/hotplug/memory", "hotplug_memory"},
    {"PATCH", "/pmem", "pmem"},
    {"PUT", "/actions", "actions"},
    {"PUT", "/boot-source", "boot_source"},
    {"PUT", "/drives", "drive"},
    {"PUT", "/logger", "logger"},
    {"PUT", "/machine-config", "machine_cfg"},
    {"PUT", "/cpu-config", "cpu_cfg"},
    {"PUT", "/metrics", "metrics"},
    {"PUT", "/network-interfaces", "network"},
    {"PUT", "/mmds", "mmds"},
    {"PUT", "/vsock", "vsock"},
    {"PUT", "/pmem", "pmem"},
    {"PUT", "/serial", "serial"},
    {"PUT", "/hotplug/memory", "hotplug_memory"},
});

Counts NoRequests() {
  Counts zeros = {{"api_server.requests", 0}, {"api_server.failed_requests", 0}};
  for (const CountedRoute& route : kCountedRoutes) {
    zeros[route.group() + route.name + "_count"] = 0;
    if (route.counts_failures()) zeros[route.group() + route.name + "_fails"] = 0;
  }
  return zeros;
}

}  // namespace

Counts TotalsOf(const MachineStats& stats) {
  Counts totals;
  for (const auto& [device, its] : stats.devices) {
    const std::string id = device.substr(device.find('/') + 1);
    totals["interrupts.triggers"] += its.interrupts;
    for (const auto& [name, count] : its.counts) {
      totals[name] += count;
      const bool has_own_group = name.starts_with("block.") || name.starts_with("net.");
      if (has_own_group) totals[std::string(name).insert(name.find('.'), "_" + id)] = count;
    }
  }
  return totals;
}

absl::Status Metrics::Configure(Fields& fields) {
  fields.Require({"metrics_path"});
  const std::string path = fields.Path("metrics_path").value_or("");
  const bool emit_id = fields.Flag("emit_id").value_or(false);
  const std::map<std::string, std::string> properties = fields.Texts("properties");
  RETURN_IF_ERROR(fields.Finish());
  RETURN_IF_ERROR(closing_.status());
  const MutexLock lock(mutex_);
  if (file_) return FailedPrecondition("the metrics have a file already");
  ASSIGN_OR_RETURN(file_, OpenOutput(path));
  emits_id_ = emit_id;
  properties_ = properties;
  const auto flush_each_minute = [this] {
    for (pollfd closing = {closing_.fd(), POLLIN, 0}; closing.revents == 0; Flush().IgnoreError())
      poll(&closing, 1, 60'000);
  };
  ASSIGN_OR_RETURN(thread_, StartThread("metrics", flush_each_minute));
  return absl::OkStatus();
}

void Metrics::CountRequest(const ControlRequest* request, bool failed) {
  const MutexLock lock(mutex_);
  ++requests_["api_server.requests"];
  if (failed) ++requests_["api_server.failed_requests"];
  for (const CountedRoute& route : kCountedRoutes) {
    if (request == nullptr || request->method != route.method) continue;
    if (route.path == "/" ? request->path != "/" : !request->path.starts_with(route.path)) continue;
    ++requests_[route.group() + route.name + "_count"];
    if (failed && route.counts_failures()) ++requests_[route.group() + route.name + "_fails"];
  }
}

// Firecracker times each both in its API's thread and in the one that acts. Here they are one.
void Metrics::NoteLatency(const std::string& name, std::chrono::steady_clock::time_point start) {
  const uint64_t microseconds =
      (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  const MutexLock lock(mutex_);
  values_["latencies_us." + name] = microseconds;
  values_["latencies_us.vmm_" + name] = microseconds;
}

std::string Metrics::Line(const Counts& totals, const std::string& own_json) const {
  using nlohmann::json;
  json line = {{"utc_timestamp_ms",
                std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1)},
               {"kvmcore", json::parse(own_json)}};
  if (emits_id_) line["id"] = id_;
  if (!properties_.empty()) line["properties"] = properties_;

  const auto set = [&](const std::string& name, uint64_t value) {
    const size_t dot = name.rfind('.');
    line[name.substr(0, dot)][name.substr(dot + 1)] = value;
  };
  for (const Counts& counts : {NoRequests(), requests_, values_}) {
    for (const auto& [name, value] : counts) set(name, value);
  }
  for (const auto& [name, total] : totals) {
    const uint64_t before = reported_.contains(name) ? reported_.at(name) : 0;
    const bool has_restarted = total < before;
    set(name, has_restarted ? total : total - before);
  }
  return line.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

absl::Status Metrics::Flush() {
  const MutexLock turn(flush_mutex_);
  const std::string own_json = sources_.own_json();
  Counts totals = sources_.totals();
  const MutexLock lock(mutex_);
  if (!file_) return absl::OkStatus();
  if (!WriteOutput(file_, Line(totals, own_json)))
    return ResourceExhausted("the metrics' pipe or disk is full");
  requests_.clear();
  reported_ = std::move(totals);
  return absl::OkStatus();
}

}  // namespace kvmcore::control
