// Migration of a guest with 1 GiB in use, which keeps writing to 32 MiB of it, beside QEMU's.
#include "harness/suite.h"

#include <x86intrin.h>

#include <random>

#include "harness/filler.h"
#include "harness/stopwatch.h"
#include "harness/warm.h"
#include "migrate/monitors.h"
#include "support/slow_link.h"

namespace kvmcore::bench {
namespace {

constexpr uint64_t kFillerSize = 24_MiB;
constexpr LinkSpeed kGigabit = {.bytes_a_second = 125e6, .delay = std::chrono::milliseconds(1)};

std::string Noise() {
  std::string noise(kFillerSize, '\0');
  std::ranges::generate(noise, [random = std::mt19937(1)]() mutable { return random(); });
  return noise;
}

struct Case {
  std::string name;
  std::optional<Way> way;  // QEMU has none.
  std::optional<LinkSpeed> link = {};
  bool is_noise = false;
};

// Returns the bytes that went through the relay, if there is one.
uint64_t MigrateOver(const std::optional<LinkSpeed>& speed, Monitors& monitors,
                     benchmark::State& state) {
  const std::string relays_door = monitors.door() + "-relay";
  const Fd listener = Endpoint::Unix(relays_door).Listen();
  std::optional<SlowLink> relay;
  std::jthread connector([&] {
    if (speed) relay.emplace(Accept(listener), Endpoint::Unix(monitors.door()).Connect(), *speed);
  });
  const Stopwatch moving;
  monitors.Migrate(speed ? relays_door : monitors.door());
  state.counters["total"] = moving.Seconds();
  connector.join();
  return relay ? relay->bytes_carried() : 0;
}

void Measure(const Case& one, benchmark::State& state) {
  const std::string filler = one.is_noise ? Noise() : StartOfTheCompiler(kFillerSize);
  const std::unique_ptr<Monitors> monitors =
      one.way ? StartVmms(filler, *one.way) : StartQemus(filler);
  WarmFreeMemory(2_GiB);

  const Stopwatch stopwatch;
  const uint64_t first_tick = __rdtsc();
  monitors->source->Ask('g');
  state.counters["bytes"] = static_cast<double>(MigrateOver(one.link, *monitors, state));
  const auto gap = static_cast<double>(monitors->target->Ask('g'));
  state.counters["gap"] = gap / static_cast<double>(__rdtsc() - first_tick) * stopwatch.Seconds();
  if (monitors->target->Ask('c') != 0) throw std::runtime_error(one.name + " has wrong pages");
}

Row Compare(const Results& results, const std::string& row, const std::string& ours,
            const std::string& theirs, std::optional<double> target) {
  const char* counter = "total";
  if (row.starts_with("pause")) counter = "gap";
  const bool is_of_bytes = row.find("bytes") != std::string::npos;
  if (is_of_bytes) counter = "bytes";
  const double scale = is_of_bytes ? 1.0 / 1_MiB : 1e3;
  return {.name = row,
          .ours = results.Get(ours, counter) * scale,
          .baseline = results.Get(theirs, counter) * scale,
          .unit = is_of_bytes ? "MiB" : "ms",
          .target = target};
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  const std::vector<Case> cases = {
      {.name = "vmm", .way = Way::kPreCopy},
      {.name = "qemu", .way = {}},
      {.name = "vmm/post-copy", .way = Way::kPostCopy},
      {.name = "vmm/clone", .way = Way::kAsAClone, .link = LinkSpeed()},
      {.name = "qemu/counted", .way = {}, .link = LinkSpeed()},
      {.name = "vmm/relay", .way = Way::kPreCopy, .link = kGigabit},
      {.name = "qemu/relay", .way = {}, .link = kGigabit},
      {.name = "vmm/relay/post-copy", .way = Way::kPostCopy, .link = kGigabit},
      {.name = "vmm/relay/noise", .way = Way::kPreCopy, .link = kGigabit, .is_noise = true},
      {.name = "qemu/relay/noise", .way = {}, .link = kGigabit, .is_noise = true}};
  for (const Case& one : cases) {
    const int repetitions = one.link ? 3 : 9;
    Register(one.name,
             [one](benchmark::State& state) {
               for ([[maybe_unused]] auto iteration : state) Measure(one, state);
             })
        ->Iterations(1)
        ->Repetitions(quick ? 1 : repetitions);
  }
}

std::vector<Table> Tabulate(const Results& results) {
  const auto row = std::bind_front(Compare, std::cref(results));
  return {
      {.title = "Over a Unix socket",
       .meaning = "A pause is the longest gap that the guest sees. QEMU always pre-copies.",
       .rows = {row("total-vs-qemu", "vmm", "qemu", 1.5), row("pause-vs-qemu", "vmm", "qemu", 2),
                row("clone-bytes-vs-qemu", "vmm/clone", "qemu/counted", 10),
                row("total/post-copy", "vmm/post-copy", "qemu", std::nullopt),
                row("pause/post-copy", "vmm/post-copy", "qemu", std::nullopt)},
       .baseline = "QEMU"},
      {.title = "Through a relay of 1 Gbit/s that adds 1 ms each way",
       .meaning = "Noise is memory that does not compress.",
       .rows = {row("total/relay", "vmm/relay", "qemu/relay", std::nullopt),
                row("pause/relay", "vmm/relay", "qemu/relay", std::nullopt),
                row("total/relay/noise", "vmm/relay/noise", "qemu/relay/noise", std::nullopt),
                row("pause/relay/noise", "vmm/relay/noise", "qemu/relay/noise", std::nullopt),
                row("total/relay/post-copy", "vmm/relay/post-copy", "qemu/relay", std::nullopt),
                row("pause/relay/post-copy", "vmm/relay/post-copy", "qemu/relay", std::nullopt)},
       .baseline = "QEMU"}};
}

}  // namespace kvmcore::bench
