#include "cr3_report.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "chart.h"
#include "cr3_request.h"

namespace vmm {
namespace {

using Json = nlohmann::ordered_json;

const char* ModeOf(const Cr3Row& row) {
  return kShadowModes[static_cast<size_t>(row.scenario.mode)].first;
}

std::string CpuOf(const Cr3Row& row) { return row.cpu ? std::to_string(*row.cpu) : "all"; }

Json Fields(const Cr3Row& row) {
  const kvmcore::Cr3Counts& counts = row.counts;
  return {{"mode", ModeOf(row)},
          {"entries", row.scenario.entries},
          {"shadow_pages", row.scenario.shadow_pages},
          {"cpu", CpuOf(row)},
          {"switches", counts.switches},
          {"cr3_loads", counts.cr3_loads},
          {"hits", counts.hits},
          {"hit_rate", counts.hit_rate()},
          {"cr3_exits", counts.cr3_exits},
          {"shadow_faults", counts.shadow_faults},
          {"accessed_dirty_faults", counts.accessed_dirty_faults},
          {"table_writes", counts.table_writes},
          {"tlb_flushes", counts.tlb_flushes},
          {"pages_recycled", counts.pages_recycled},
          {"modelled_seconds", row.seconds}};
}

}  // namespace

std::string ToText(const Cr3Rows& rows) {
  const Cr3Row& first = rows.front();
  std::string text = fmt::format(
      "Modelled: {} switches, {} of them to another address space.\n"
      "Assumed: each task is an address space of {} regions, and touches {} pages when it runs.\n"
      "The time is what shadow paging adds to a native run.\n\n{:45}{:-^38}\n",
      first.counts.switches, first.counts.cr3_loads, first.scenario.regions,
      first.scenario.pages_touched, "", " exits ");
  constexpr auto kLine =
      "{:<15}{:>7} {:>6} {:>4} {:>8} {:>9} {:>9} {:>9} {:>9} {:>9} {:>9} {:>10}\n";
  text += fmt::format(kLine, "mode", "entries", "pages", "cpu", "hit rate", "cr3", "shadow",
                      "a/d bit", "write", "flushes", "recycled", "time, ms");
  for (const Cr3Row& row : rows) {
    const kvmcore::Cr3Counts& counts = row.counts;
    text += fmt::format(kLine, ModeOf(row), row.scenario.entries, row.scenario.shadow_pages,
                        CpuOf(row), fmt::format("{:.1f}%", 100 * counts.hit_rate()),
                        counts.cr3_exits, counts.shadow_faults, counts.accessed_dirty_faults,
                        counts.table_writes, counts.tlb_flushes, counts.pages_recycled,
                        fmt::format("{:.2f}", row.seconds * 1e3));
  }
  return text;
}

std::string ToJson(const Cr3Rows& rows) {
  Json list = Json::array();
  for (const Cr3Row& row : rows) list.push_back(Fields(row));
  return list.dump(2) + "\n";
}

std::string ToCsv(const Cr3Rows& rows) {
  std::string text;
  const auto add_line = [&](const Json& fields, bool names) {
    for (const auto& [name, value] : fields.items()) {
      const Json cell = names ? Json(name) : value;
      text += (cell.is_string() ? cell.get<std::string>() : cell.dump()) + ",";
    }
    text.back() = '\n';
  };
  add_line(Fields(rows.front()), true);
  for (const Cr3Row& row : rows) add_line(Fields(row), false);
  return text;
}

std::string ToChart(Cr3Rows rows) {
  std::erase_if(rows, [](const Cr3Row& row) { return row.cpu.has_value(); });
  const kvmcore::Cr3Scenario& first = rows.front().scenario;
  const bool by_mode = first.mode != rows.back().scenario.mode;
  const double longest = std::ranges::max(rows, {}, &Cr3Row::seconds).seconds;
  const Series hit_rate = {.name = "hit rate", .values = {}, .colour = 0};
  const Series time = {
      .name = fmt::format("time, of {:.2f} ms", longest * 1e3), .values = {}, .colour = 1};
  Chart chart = {.title = by_mode ? "Modelled, by mode" : "Modelled, by entries/shadow pages",
                 .labels = {},
                 .positions = {},
                 .series = {hit_rate, time},
                 .scale = Scale::kPercent};
  for (const Cr3Row& row : rows) {
    chart.positions.push_back(static_cast<double>(chart.labels.size()));
    chart.labels.push_back(
        by_mode ? ModeOf(row)
                : fmt::format("{}/{}", row.scenario.entries, row.scenario.shadow_pages));
    chart.series[0].values.push_back(100 * row.counts.hit_rate());
    chart.series[1].values.push_back(longest == 0 ? 0 : 100 * row.seconds / longest);
  }
  return DrawSvg(chart);
}

}  // namespace vmm
