#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "commands.h"

namespace vmm {
namespace {

void PrintSplitJson(const kvmcore::SplitReport& report) {
  const auto describe = [](const kvmcore::SplitCost& cost) {
    return nlohmann::ordered_json{{"entries_visited", cost.entries_visited},
                                  {"modelled_seconds", cost.seconds}};
  };
  const nlohmann::ordered_json json = {{"table_bytes_before", report.table_bytes_before},
                                       {"table_bytes_after", report.table_bytes_after},
                                       {"every_level", describe(report.every_level)},
                                       {"skipping_levels", describe(report.skipping_levels)}};
  fmt::print("{}\n", json.dump(2));
}

void PrintSplitText(const kvmcore::SplitReport& report) {
  fmt::print("Modelled: tables only, on this CPU, with no TLB maintenance or locks.\n\n");
  fmt::print("table memory     {} before, {} after\n",
             kvmcore::FormatSize(report.table_bytes_before),
             kvmcore::FormatSize(report.table_bytes_after));
  const auto row = [](const char* walk, const kvmcore::SplitCost& cost) {
    fmt::print("{:<17}{} entries visited, {:.3f} ms\n", walk, cost.entries_visited,
               cost.seconds * 1e3);
  };
  row("every level", report.every_level);
  row("skipping levels", report.skipping_levels);
}

}  // namespace

int SimSplit(const kvmcore::SplitScenario& scenario, bool json) {
  const absl::StatusOr<kvmcore::SplitReport> report = kvmcore::ModelSplit(scenario);
  if (absl::IsInvalidArgument(report.status())) return Refuse(report.status());
  if (!report.ok()) return Fail(report.status());
  (json ? PrintSplitJson : PrintSplitText)(*report);
  return kSuccess;
}

}  // namespace vmm
