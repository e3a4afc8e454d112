// Page-in for plain threads, beside a simple handler and a private file mapping.
#include "harness/suite.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <numeric>
#include <random>

#include <fmt/core.h>

#include "base/file.h"
#include "baselines/simple_handler.h"
#include "harness/cores.h"
#include "harness/stopwatch.h"
#include "harness/warm.h"
#include "kvmcore/paging/pager.h"
#include "support/files.h"

namespace kvmcore::bench {
namespace {

// A file in the page cache, each of whose pages is filled with its own number.
struct CachedFile {
  explicit CachedFile(uint64_t bytes) : size(bytes) {
    std::vector<uint64_t> words(2_MiB / 8);
    for (uint64_t offset = 0; offset < size; offset += 2_MiB) {
      for (size_t i = 0; i < words.size(); ++i) words[i] = (offset + i * 8) / kFrameSize;
      Must(WriteAll(fd.get(), path, offset, std::as_bytes(std::span(words))));
    }
    fsync(fd.get());
  }
  HostMemory Map() const {
    return Must(HostMemory::File(fd.get(), 0, size, Sharing::kCopyOnWrite));
  }

  const uint64_t size;
  const ScratchDirectory directory{kDiskDirectory};
  const std::string path = directory.Write("memory", "");
  const Fd fd{open(path.c_str(), O_RDWR | O_CLOEXEC)};
};

class SlowSource : public PageSource {
 public:
  explicit SlowSource(std::shared_ptr<PageSource> source) : source_(std::move(source)) {}
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    Wait();
    return source_->Read(offset, pages);
  }
  static void Wait() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

 private:
  const std::shared_ptr<PageSource> source_;
};

struct Work {
  const char* name;
  double target;
  uint64_t one_page_in = 1;      // More than 1 picks pages at random.
  bool against_mapping = false;  // And writes.
  size_t threads = 1;            // More than 1 also makes the source slow.
  bool baseline_reads = false;   // Each page, where it otherwise has the whole file mapped in.
};

constexpr std::array kWorks = {
    Work{"sequential", 10},
    Work{.name = "sequential-vs-mmap", .target = 1.5, .against_mapping = true},
    Work{.name = "scattered", .target = 1, .one_page_in = 100},
    Work{.name = "scattered-vs-read", .target = 1, .one_page_in = 100, .baseline_reads = true},
    Work{.name = "slow-source", .target = 10, .one_page_in = 256, .threads = 16},
};

// Touches the work's pages on the first core, and reports their bytes per second.
uint64_t Touch(benchmark::State& state, const Work& work, const HostMemory& host) {
  std::vector<uint64_t> pages(host.size() / kFrameSize);
  std::iota(pages.begin(), pages.end(), 0);
  if (work.one_page_in != 1) std::ranges::shuffle(pages, std::mt19937_64(1));
  pages.resize(pages.size() / work.one_page_in);
  const auto words_of = [&](uint64_t page) {
    return reinterpret_cast<volatile uint64_t*>(host.data() + page * kFrameSize);
  };

  const OnCore first(0);
  const Stopwatch stopwatch;
  std::vector<std::jthread> threads(work.threads);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (size_t i = thread; i < pages.size(); i += work.threads) {
        if (work.against_mapping) {
          words_of(pages[i])[1] = 1;
        } else {
          benchmark::DoNotOptimize(uint64_t{words_of(pages[i])[0]});
        }
      }
    });
  }
  threads.clear();
  const double seconds = stopwatch.Seconds();

  for (const uint64_t page : pages) {
    if (words_of(page)[511] != page) throw std::runtime_error("a page has the wrong contents");
  }
  state.SetIterationTime(seconds);
  state.counters["MB/s"] = static_cast<double>(pages.size() * kFrameSize) / seconds / 1e6;
  return pages.size() * kFrameSize;
}

void Ours(benchmark::State& state, const Work& work, const CachedFile& file) {
  std::shared_ptr<PageSource> source = Must(OpenFileSource(file.path, file.size));
  if (work.threads > 1) source = std::make_shared<SlowSource>(source);
  GuestMemory memory;
  const auto pager = Must(Pager::Create(memory, {.size = file.size, .source = source}));
  const uint64_t touched = Touch(state, work, pager->host());
  state.counters["resident"] =
      static_cast<double>(pager->stats().resident_bytes) / static_cast<double>(touched);
}

void Baseline(benchmark::State& state, const Work& work, const CachedFile& file) {
  const HostMemory mapping = file.Map();
  if (work.against_mapping) {
    Touch(state, work, mapping);
    return;
  }
  madvise(mapping.data(), mapping.size(), MADV_POPULATE_READ);  // Before the clock starts.
  std::vector<std::byte> page(kFrameSize);
  const SimpleHandler handler(file.size, [&](uint64_t offset) {
    if (work.threads > 1) SlowSource::Wait();
    if (!work.baseline_reads) return mapping.data() + offset;
    Must(ReadAll(file.fd.get(), file.path, offset, page));
    return page.data();
  });
  Touch(state, work, handler.host());
}

std::string Name(const Work& work, size_t cores) {
  return fmt::format("{}/{}", work.name, cores == 1 ? "1-core" : "2-cores");
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  static const CachedFile file(quick ? 256_MiB : 1_GiB);
  for (const Work& work : kWorks) {
    for (const size_t cores : {1, 2}) {
      for (const auto side : {Ours, Baseline}) {
        const bool slow = side == Baseline && work.one_page_in == 1 && !work.against_mapping;
        Register(Name(work, cores) + (side == Ours ? "/ours" : "/baseline"),
                 [=](benchmark::State& state) {
                   const OnCore handlers(cores - 1);
                   WarmFreeMemory(AlignUp(file.size / work.one_page_in, 2_MiB));
                   for ([[maybe_unused]] auto iteration : state) side(state, work, file);
                 })
            ->UseManualTime()
            ->Iterations(1)
            ->Repetitions((slow ? 1 : 3) * (quick ? 1 : 3));
      }
    }
  }
}

std::vector<Table> Tabulate(const Results& results) {
  Table lower = {
      "Page-in",
      "Each row is the lower ratio of its two placements. The baseline copies one page for each\n"
      "fault on one thread; for sequential-vs-mmap it is a private mapping of the file."};
  Table each = {"By placement", "The handler on the touching threads' core, and on the other."};
  for (const Work& work : kWorks) {
    for (const size_t cores : {1, 2}) {
      const std::string name = Name(work, cores);
      each.rows.push_back({name, results.Get(name + "/ours", "MB/s"),
                           results.Get(name + "/baseline", "MB/s"), "MB/s", Better::kHigher});
    }
    Row row = std::ranges::min(std::span(each.rows).last(2), {}, &Row::ratio);
    row.name = work.name;
    row.target = work.target;
    lower.rows.push_back(row);
  }
  const double resident = std::max(results.Get("scattered/1-core/ours", "resident"),
                                   results.Get("scattered/2-cores/ours", "resident"));
  const Table memory = {
      "Residency",
      "Resident bytes for each byte touched. The baseline loads only what is touched.",
      {{"scattered-resident", resident, 1, "B/B", Better::kLower, 0.25}}};
  return {lower, each, memory};
}

}  // namespace kvmcore::bench
