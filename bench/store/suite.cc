// A guest with 2 GiB in use, from MinIO behind a relay that adds 25 ms to each request and carries
// 100 MB/s on each connection.
#include "harness/suite.h"

#include "kvmcore/base/units.h"
#include "store/scene.h"

namespace kvmcore::bench {
namespace {

Scene& TheScene() {
  static Scene scene;
  return scene;
}

void NoteTimes(const Scene::Times& times, benchmark::State& state) {
  state.counters["answer"] = times.answer;
  state.counters["work"] = times.work;
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  const auto add = [quick](const char* name, int repetitions, Scene::Times (*measure)(Scene&)) {
    Register(name,
             [measure](benchmark::State& state) {
               for ([[maybe_unused]] auto iteration : state) NoteTimes(measure(TheScene()), state);
             })
        ->Iterations(1)
        ->Repetitions(quick ? 1 : repetitions);
  };
  add("store", 5, [](Scene& scene) { return scene.FirstFromStore('r'); });
  add("download", 5, [](Scene& scene) { return scene.AfterDownloading('r'); });
  add("store/other", 3, [](Scene& scene) { return scene.FirstFromStore('o'); });
  add("download/other", 3, [](Scene& scene) { return scene.AfterDownloading('o'); });
  add("store/second", 3, [](Scene& scene) { return scene.Second(Scene::Place::kStore); });
  add("directory/second", 3, [](Scene& scene) { return scene.Second(Scene::Place::kDirectory); });
}

std::vector<Table> Tabulate(const Results& results) {
  const auto time = [&](const char* name, const char* counter, const std::string& ours,
                        const std::string& baseline, std::optional<double> target) {
    return Row{.name = name,
               .ours = results.Get(ours, counter),
               .baseline = results.Get(baseline, counter),
               .unit = "ms",
               .target = target};
  };
  const auto bytes = [](const char* name, char order, bool diff, std::optional<double> target) {
    return Row{.name = name,
               .ours = static_cast<double>(TheScene().BytesOfAPushAfter(order, diff)) / 1_MiB,
               .baseline = static_cast<double>(TheScene().bytes_of_the_first_push()) / 1_MiB,
               .unit = "MiB",
               .target = target};
  };
  return {
      {.title = "The first clone on a host",
       .meaning = "Against downloading the packed snapshot on 16 connections, and restoring that.",
       .rows = {time("first-answer", "answer", "store", "download", 5),
                time("first-work", "work", "store", "download", 3),
                time("first-work/not-recorded", "work", "store/other", "download/other", {})}},
      {.title = "The second clone",
       .meaning = "Against the second from a local directory. Each reads the recorded 100 MiB.",
       .rows = {time("second-clone", "work", "store/second", "directory/second", 0.9),
                time("second-clone/answer", "answer", "store/second", "directory/second", {})}},
      {.title = "A later push",
       .meaning = "Against the first, after 3% of memory is written in runs of 32 KiB or in pages.",
       .rows = {bytes("push-bytes/3pct", 'c', false, 15),
                bytes("push-bytes/3pct-pages", 'p', false, {}),
                bytes("push-bytes/3pct-pages/diff", 'p', true, {})}}};
}

}  // namespace kvmcore::bench
