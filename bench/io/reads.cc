// The block device, driven by the mock driver, against plain io_uring on the same file.
#include <liburing.h>

#include "harness/cores.h"
#include "io/disk_load.h"
#include "io/parts.h"

namespace kvmcore::bench::io {
namespace {

struct Case {
  const char* name;
  DiskLoad load = {};
  bool cached = true;
  std::optional<double> target = {};
  int driver_core = 0;  // The device, like the baseline, is on core 1.
};

constexpr DiskLoad kSequential = {.size = 1_MiB, .depth = 8, .random = false};

constexpr std::array kCases = {
    Case{.name = "block-4k-random", .target = 0.8},
    Case{.name = "block-1m-sequential", .load = kSequential, .target = 0.8},
    Case{.name = "block-4k-random/one-core", .driver_core = 1},
    Case{.name = "block-4k-random/depth-32", .load = {.depth = 32}},
    Case{.name = "block-4k-random/depth-1", .load = {.depth = 1}, .target = 0.4},
    Case{.name = "block-4k-random/depth-1/polling", .load = {.depth = 1, .polls = true}},
    Case{.name = "block-4k-random/cold", .cached = false},
    Case{.name = "block-1m-sequential/cold", .load = kSequential, .cached = false},
};

void Plain(const FullImage& image, const Case& test, benchmark::State& state) {
  const DiskLoad& load = test.load;
  const HostMemory buffers = Must(HostMemory::Anonymous(load.depth * load.size));
  std::ranges::fill(std::span(buffers.data(), buffers.size()), std::byte{0});
  const Fd file(open(image.path().c_str(), O_RDONLY | O_CLOEXEC));
  io_uring ring{};
  Must(absl::ErrnoToStatus(-io_uring_queue_init(256, &ring, 0), "io_uring"));
  Offsets offsets(load);
  const auto start = [&](uint64_t slot) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring);
    io_uring_prep_read(entry, file.get(), buffers.data() + slot * load.size, load.size,
                       offsets.Next());
    io_uring_sqe_set_data64(entry, slot);
  };
  const auto finish = [&] {
    io_uring_cqe* entry = nullptr;
    while (io_uring_peek_cqe(&ring, &entry) != 0) io_uring_submit_and_wait(&ring, 1);
    if (std::cmp_not_equal(entry->res, load.size)) throw std::runtime_error("a read failed");
    const uint64_t slot = io_uring_cqe_get_data64(entry);
    io_uring_cqe_seen(&ring, entry);
    return slot;
  };
  for (uint32_t slot = 0; slot < load.depth; ++slot) start(slot);
  for ([[maybe_unused]] auto iteration : state) start(finish());
  for (uint32_t slot = 0; slot < load.depth; ++slot) finish();
  io_uring_queue_exit(&ring);
}

void Ours(const FullImage& image, const Case& test, benchmark::State& state) {
  BlockDriver disk({.path = image.path(), .read_only = true}, {.memory = 32_MiB});
  const OnCore driver(test.driver_core);
  Drive(disk, test.load, state);
}

int64_t ReadsIn(const Case& test) {
  if (!test.load.random) return 1000;
  return test.cached && test.load.depth > 1 ? 400'000 : 20'000;
}

}  // namespace

void RegisterReads(bool quick) {
  static FullImage image;
  for (const Case& test : kCases) {
    for (const auto& [side, run] : {std::pair("/plain", &Plain), std::pair("/ours", &Ours)}) {
      Register(test.name + std::string(side),
               [&test, run](benchmark::State& state) {
                 const OnCore device(1);
                 image.Prepare(test.cached);
                 run(image, test, state);
               })
          ->UseRealTime()
          ->Iterations(ReadsIn(test) / (quick ? 4 : 1))
          ->Repetitions(quick ? 1 : 9);
    }
  }
}

Table TabulateReads(const Results& results) {
  Table table = {.title = "Block reads",
                 .meaning = "Of a 1 GiB file that is in the page cache, unless the row is cold.",
                 .baseline = "io_uring"};
  for (const Case& test : kCases) {
    const auto rate = [&](const char* side) {
      return static_cast<double>(test.load.size) / 1e6 / results.Get(test.name + std::string(side));
    };
    table.rows.push_back(
        {test.name, rate("/ours"), rate("/plain"), "MB/s", Better::kHigher, test.target});
  }
  return table;
}

}  // namespace kvmcore::bench::io
