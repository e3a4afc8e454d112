#include "stats_report.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "kvmcore/base/units.h"
#include "kvmcore/control/control.h"

namespace vmm {
namespace {

using nlohmann::json;

// The counters at one moment.
struct Sample {
  uint64_t operator[](const char* path) const {
    return counters.value(json::json_pointer(path), uint64_t{0});
  }

  std::chrono::steady_clock::time_point time;
  json counters;
};

absl::StatusOr<Sample> TakeSample(const std::string& socket) {
  const absl::StatusOr<std::string> body = kvmcore::CallControl(socket, {"GET", "/kvmcore/stats"});
  if (!body.ok()) return body.status();
  return Sample{.time = std::chrono::steady_clock::now(), .counters = json::parse(*body)};
}

struct Figure {
  const char* name;
  const char* meaning;
};
constexpr auto kFigures = std::to_array<Figure>({
    {"resident", "of the host's memory"},
    {"shared", "of that is mapped from the page cache or a file"},
    {"swapped", "is out in the swap file"},
    {"faults", "waited for the pager"},
    {"stalled", "of the time, something in the guest waited for a page"},
});

// In the order of `kFigures`.
std::array<std::string, kFigures.size()> Summarize(const Sample& before, const Sample& now) {
  const double seconds = std::chrono::duration<double>(now.time - before.time).count();
  const auto each_second = [&](const char* path) {
    const uint64_t growth =
        now[path] - std::min(now[path], before[path]);  // It may have restarted.
    return static_cast<double>(growth) / seconds;
  };
  return {kvmcore::FormatSize(now["/process/resident_bytes"]),
          kvmcore::FormatSize(now["/process/shared_bytes"]),
          kvmcore::FormatSize(now["/pager/swapped_bytes"]),
          fmt::format("{:.0f}/s", each_second("/pager/faults")),
          fmt::format("{:.0f}%", std::min(each_second("/pager/stalled_us") / 1e4, 100.0))};
}

void PrintText(const Sample& before, const Sample& now) {
  const auto summary = Summarize(before, now);
  for (size_t i = 0; i < summary.size(); ++i) {
    fmt::print("{:<9}{:>11} {}\n", kFigures[i].name, summary[i], kFigures[i].meaning);
  }
  fmt::print(
      "\nCounters since the start. Those of the pager count pages, unless they name a unit.\n");
  const json flat = now.counters.flatten();
  for (const auto& item : flat.items()) {
    const bool is_idle_detail = item.value() == 0 && std::ranges::count(item.key(), '/') > 2;
    if (is_idle_detail || item.value().is_null()) continue;
    fmt::print("{:<44}{:>16}\n",
               absl::StrReplaceAll(item.key().substr(1), {{"~1", "/"}, {"~0", "~"}}),
               item.value().dump());
  }
}

void PrintWatchLine(const std::array<std::string, kFigures.size()>& cells) {
  for (const std::string& cell : cells) fmt::print("{:>12}", cell);
  fmt::print("\n");
}

// Prometheus's text format, version 0.0.4. A counter's name ends in _total.
void PrintMetric(const std::string& name, bool is_counter, double value) {
  const std::string metric = fmt::format("kvmcore_{}{}", name, is_counter ? "_total" : "");
  fmt::print("# TYPE {0} {1}\n{0} {2}\n", metric, is_counter ? "counter" : "gauge", value);
}

void PrintGroup(const std::string& group, const json& counters) {
  for (const auto& [key, value] : counters.items()) {
    if (!value.is_number()) continue;
    if (key.ends_with("_us")) {
      const std::string stem = key.substr(0, key.rfind('_'));
      PrintMetric(fmt::format("{}_{}_seconds", group, stem), true, value.get<double>() / 1e6);
    } else {
      const bool is_gauge = key.ends_with("bytes") || key == "count";
      PrintMetric(fmt::format("{}_{}", group, key), !is_gauge, value.get<double>());
    }
  }
}

// Each count is of waits under twice as many microseconds as the one before. We have no sum.
void PrintFaultLatency(const std::vector<uint64_t>& counts) {
  constexpr auto kMetric = "kvmcore_pager_fault_seconds";
  if (counts.empty()) return;
  fmt::print("# TYPE {} histogram\n", kMetric);
  uint64_t so_far = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    so_far += counts[i];
    const bool is_last = i + 1 == counts.size();
    const std::string bound =
        is_last ? "+Inf" : fmt::format("{}", static_cast<double>(1U << i) / 1e6);
    fmt::print("{}_bucket{{le=\"{}\"}} {}\n", kMetric, bound, so_far);
  }
  fmt::print("{}_count {}\n", kMetric, so_far);
}

// One metric for all of `values`, whose names become a label.
void PrintByLabel(const std::string& metric, const char* type, const char* label,
                  const std::map<std::string, uint64_t>& values) {
  if (!values.empty()) fmt::print("# TYPE kvmcore_{} {}\n", metric, type);
  for (const auto& [name, value] : values) {
    const std::string text =
        absl::StrReplaceAll(name, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
    fmt::print("kvmcore_{}{{{}=\"{}\"}} {}\n", metric, label, text, value);
  }
}

// `things` has an object of counters under each one's name.
void PrintForEach(const char* thing, const json& things,
                  std::initializer_list<const char*> counters) {
  for (const char* counter : counters) {
    std::map<std::string, uint64_t> by_name;
    for (const auto& [name, own] : things.items()) by_name[name] = own.value(counter, uint64_t{0});
    PrintByLabel(fmt::format("{}_{}_total", thing, counter), "counter", thing, by_name);
  }
}

void PrintPrometheus(const json& all) {
  const auto group = [&](const char* path) {
    return all.value(json::json_pointer(path), json::object());
  };
  for (const std::string name : {"process", "pager", "memslots", "its"}) {
    PrintGroup(name, group(("/" + name).c_str()));
  }
  PrintFaultLatency(group("/pager").value("fault_latency_log2_us", std::vector<uint64_t>()));
  PrintForEach("disk", group("/disks"), {"errors", "stalls"});
  PrintForEach("device", group("/devices"),
               {"requests", "bytes_from_guest", "bytes_to_guest", "interrupts"});
  PrintMetric("latest_pause_seconds", /*is_counter=*/false,
              group("/saves").value("latest_pause_us", 0.0) / 1e6);
  // KVM's are a mixture of counters and gauges.
  PrintByLabel("kvm_vm", "untyped", "name", group("/kvm/vm"));
  PrintByLabel("kvm_vcpus", "untyped", "name", group("/kvm/vcpus"));
}

}  // namespace

int PrintStats(const std::string& socket, StatsForm form) {
  const absl::StatusOr<Sample> first = TakeSample(socket);
  if (!first.ok()) return Fail(first.status());
  if (form == StatsForm::kJson) {
    fmt::print("{}\n", first->counters.dump(2));
  } else if (form == StatsForm::kPrometheus) {
    PrintPrometheus(first->counters);
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));  // The rates need two samples.
    const absl::StatusOr<Sample> second = TakeSample(socket);
    if (!second.ok()) return Fail(second.status());
    PrintText(*first, *second);
  }
  return kSuccess;
}

int WatchStats(const std::string& socket, StatsForm form) {
  absl::StatusOr<Sample> before = TakeSample(socket);
  if (!before.ok()) return Fail(before.status());
  if (form == StatsForm::kText) {
    std::array<std::string, kFigures.size()> heading;
    std::ranges::transform(kFigures, heading.begin(), &Figure::name);
    PrintWatchLine(heading);
  }
  while (std::fflush(stdout) == 0) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    absl::StatusOr<Sample> now = TakeSample(socket);
    if (!now.ok()) break;
    if (form == StatsForm::kText) {
      PrintWatchLine(Summarize(*before, *now));
    } else {
      fmt::print("{}\n", now->counters.dump());
    }
    before = std::move(now);
  }
  return kSuccess;
}

}  // namespace vmm
