#include <algorithm>
#include <iostream>
#include <span>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "harness/charts.h"
#include "harness/suite.h"

namespace kvmcore::bench {

void Results::Add(const std::string& name, const std::string& counter, double value) {
  std::vector<double>& samples = samples_[{name, counter}];
  samples.insert(std::ranges::upper_bound(samples, value), value);
}

double Results::Get(const std::string& name, const std::string& counter) const {
  const auto found = samples_.find({name, counter});
  if (found == samples_.end()) throw std::runtime_error("no result for " + name + " " + counter);
  const std::vector<double>& samples = found->second;
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

namespace {

// Keeps every repetition, and shows Google Benchmark's own line for each median as progress.
class Collector : public benchmark::ConsoleReporter {
 public:
  explicit Collector(Results& results) : ConsoleReporter(OO_None), results_(results) {
    SetOutputStream(&std::cerr);
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median" || run.repetitions == 1)
        ConsoleReporter::ReportRuns({run});
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      results_.Add(name, "", run.real_accumulated_time / static_cast<double>(run.iterations));
      for (const auto& [counter, value] : run.counters) results_.Add(name, counter, value);
    }
  }

 private:
  Results& results_;
};

// Three significant digits, with no exponent.
std::string Figure(double value) {
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  return fmt::format("{:.{}f}", value, std::max(decimals, 0));
}

void PrintText(const std::vector<Table>& tables) {
  constexpr auto kLine = "{:<36}{:>11}{:>11} {:<7}{:>9}  {:<12}{}\n";
  for (const Table& table : tables) {
    fmt::print("\n{}\n{}\n\n", table.title, table.meaning);
    const auto any = [&](auto has) { return std::ranges::any_of(table.rows, has); };
    fmt::print(kLine, "", table.baseline, "ours", "", "ratio",
               any([](const Row& row) { return row.target.has_value(); }) ? "target" : "",
               any([](const Row& row) { return !row.published.empty(); }) ? "published" : "");
    for (const Row& row : table.rows) {
      std::string target;
      if (row.target) {
        target =
            fmt::format("{:.3g} {}", *row.target, row.ratio() >= *row.target ? "met" : "MISSED");
      }
      fmt::print(kLine, row.name, Figure(row.baseline), Figure(row.ours), row.unit,
                 Figure(row.ratio()), target, row.published);
    }
  }
}

void PrintJson(const std::vector<Table>& tables) {
  nlohmann::ordered_json rows = nlohmann::ordered_json::array();
  for (const Table& table : tables) {
    for (const Row& row : table.rows) {
      rows.push_back({{"name", row.name},
                      {"ours", row.ours},
                      {"baseline", row.baseline},
                      {"unit", row.unit},
                      {"ratio", row.ratio()}});
    }
  }
  fmt::print("{}\n", rows.dump(2));
}

int Main(std::vector<std::string> arguments) {
  const bool quick = std::erase(arguments, "--quick") != 0;
  const bool json = std::erase(arguments, "--json") != 0;
  // Defaults, which Google Benchmark's own flags further right override.
  arguments.insert(arguments.begin() + 1,
                   {"--benchmark_enable_random_interleaving=true",
                    quick ? "--benchmark_repetitions=1" : "--benchmark_repetitions=5",
                    quick ? "--benchmark_min_time=0.03" : "--benchmark_min_time=0.1"});
  std::vector<char*> argv(arguments.size());
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });
  int argc = static_cast<int>(argv.size());
  benchmark::Initialize(&argc, argv.data());
  if (benchmark::ReportUnrecognizedArguments(argc, argv.data())) return 2;

  RegisterBenchmarks(quick);
  Results results;
  Collector collector(results);
  benchmark::RunSpecifiedBenchmarks(&collector);
  if (!benchmark::GetBenchmarkFilter().empty()) return 0;  // Too little for the tables.
  const std::vector<Table> tables = Tabulate(results);
  WriteRatioChart(arguments[0].substr(arguments[0].rfind('_') + 1), tables);
  (json ? PrintJson : PrintText)(tables);
  return 0;
}

}  // namespace
}  // namespace kvmcore::bench

int main(int argc, char** argv) try {
  return kvmcore::bench::Main({argv, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "bench: " << error.what() << '\n';
  return 1;
}
