#include "store/scene.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/status.h"
#include "guests/racer.h"
#include "harness/filler.h"
#include "harness/warm.h"
#include "kvmcore/cache/cache.h"
#include "kvmcore/machine/snapshot.h"
#include "store/bytes.h"
#include "store/parallel.h"

namespace kvmcore::bench {
namespace {

namespace fs = std::filesystem;

constexpr auto kStoredUrl = "s3://bucket/store/";
constexpr auto kFilesUrl = "s3://bucket/files/";
constexpr uint64_t kPartSize = 16_MiB;

// A part of one of the snapshot's files, which is an object of its own.
struct Part {
  std::string key() const { return fmt::format("{}/{}", file, offset); }

  std::string file;
  uint64_t offset;
  uint64_t size;
};

std::vector<Part> PartsOf(const fs::path& directory) {
  std::vector<Part> parts;
  for (const fs::directory_entry& file : fs::directory_iterator(directory)) {
    for (uint64_t at = 0; at < file.file_size(); at += kPartSize) {
      parts.push_back({.file = file.path().filename(),
                       .offset = at,
                       .size = std::min(kPartSize, file.file_size() - at)});
    }
  }
  return parts;
}

Scene::Times Work(Monitor& monitor, char order, double earlier = 0) {
  const double answer = monitor.Order('a');
  return {.answer = earlier + answer, .work = earlier + monitor.Order(order)};
}

void Save(const Monitor& monitor, const std::string& directory, bool diff) {
  monitor.Call("PUT", "/kvmcore/snapshot",
               fmt::format(R"({{"directory": "{}", "diff": {}}})", directory, diff));
}

}  // namespace

Scene::Scene() {
  {
    Monitor booted(Vmm({"run", "--kernel", GuestPath("large_racer"), "--memory", "2304M",
                        "--initrd", files_.Write("initrd", StartOfTheCompiler(racer::kFillerSize)),
                        "--cache-dir", page_cache_.path()}));
    booted.AwaitBoot();
    booted.Order('f');
    Save(booted, Path("saved"), /*diff=*/false);
  }
  {
    const std::unique_ptr<Monitor> recorder = Restore(Path("saved"));
    Work(*recorder, 'r');
    std::this_thread::sleep_for(RestoreOptions().record_time + std::chrono::seconds(1));
  }
  first_push_ = Push("saved");

  const auto objects = Must(OpenObjectStore(kFilesUrl, S3Server::Options(server_.port())));
  for (const Part& part : PartsOf(Path("saved"))) {
    std::string bytes(part.size, '\0');
    const InputFile file = Must(InputFile::Open("file", Path("saved/" + part.file)));
    Must(file.Read(part.offset, store::RoomIn(bytes)));
    Must(objects->Put(part.key(), bytes, {}));
  }
}

std::vector<std::string> Scene::Vmm(std::vector<std::string> words) const {
  words.insert(words.begin(), VmmPath());
  return S3Server::AsClient(S3Server::Options(relay_.port()).endpoint, Path("home"), words);
}

std::unique_ptr<Monitor> Scene::Restore(const std::string& snapshot) const {
  return std::make_unique<Monitor>(Vmm({"restore", snapshot, "--cache-dir", page_cache_.path()}));
}

uint64_t Scene::Push(const std::string& name) const {
  const uint64_t before = relay_.counts().bytes_up;
  const Outcome pushed = Execute(Vmm({"snapshot", "push", Path(name), kStoredUrl + name}));
  if (pushed.status != 0) throw std::runtime_error(pushed.err);
  return relay_.counts().bytes_up - before;
}

// It neither checks nor syncs what it gets.
void Scene::Download() const {
  const auto objects = Must(OpenObjectStore(kFilesUrl, S3Server::Options(relay_.port())));
  const std::vector<Part> parts = PartsOf(Path("saved"));
  fs::create_directories(Path("home/downloaded"));
  Must(store::InParallel(parts.size(), 16, [&](size_t number) {
    const Part& part = parts[number];
    ASSIGN_OR_RETURN(const std::string bytes, objects->Get(part.key(), 0, part.size, {}));
    const std::string path = Path("home/downloaded/" + part.file);
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    return WriteAll(file.get(), path, part.offset, store::SpanOf(bytes));
  }));
}

void Scene::EmptyTheHost() const {
  AwaitIdleHost();
  fs::remove_all(Path("home"));
  while (!Must(DropCache({.directory = page_cache_.path()})).snapshots.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  sync();
  WarmFreeMemory(4_GiB);
}

void Scene::AwaitIdleHost() const {
  const auto done_so_far = [this] {
    uint64_t bytes = relay_.counts().bytes_down;
    for (const auto& cached : Must(ListCache({.directory = page_cache_.path()})).snapshots) {
      bytes += cached.bytes;
    }
    return bytes;
  };
  for (uint64_t before = UINT64_MAX; std::exchange(before, done_so_far()) != before;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(700));
  }
}

Scene::Times Scene::FirstFromStore(char order) {
  EmptyTheHost();
  return Work(*Restore(fmt::format("{}saved", kStoredUrl)), order);
}

Scene::Times Scene::AfterDownloading(char order) {
  EmptyTheHost();
  const Stopwatch downloading;
  Download();
  const double milliseconds = downloading.Seconds() * 1e3;
  return Work(*Restore(Path("home/downloaded")), order, milliseconds);
}

Scene::Times Scene::Second(Place place) {
  constexpr int kClones = 7;
  EmptyTheHost();
  if (place == Place::kDirectory) Download();
  const std::string snapshot =
      place == Place::kStore ? fmt::format("{}saved", kStoredUrl) : Path("home/downloaded");
  {
    const std::unique_ptr<Monitor> first = Restore(snapshot);
    Work(*first, 'r');
    AwaitIdleHost();
  }
  sync();

  std::vector<double> answers;
  std::vector<double> works;
  for (int i = 0; i < kClones; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const Times times = Work(*Restore(snapshot), 'r');
    answers.push_back(times.answer);
    works.push_back(times.work);
  }
  std::ranges::sort(answers);
  std::ranges::sort(works);
  return {.answer = answers[kClones / 2], .work = works[kClones / 2]};
}

uint64_t Scene::BytesOfAPushAfter(char order, bool diff) {
  const std::string name = fmt::format("later-{}-{}", order, diff);
  {
    const std::unique_ptr<Monitor> monitor = Restore(Path("saved"));
    monitor->Order(order);
    Save(*monitor, Path(name), diff);
  }
  const uint64_t bytes = Push(name);
  fs::remove_all(Path(name));
  return bytes;
}

}  // namespace kvmcore::bench
