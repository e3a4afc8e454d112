#include <malloc.h>

#include <numeric>
#include <random>

#include <fmt/core.h>

#include "baselines/array_slots.h"
#include "harness/rate.h"
#include "harness/stopwatch.h"
#include "memslot/parts.h"
#include "peers/vm_memory.h"
#include "support/memory.h"

namespace kvmcore::bench::memslot {
namespace {

constexpr std::array<size_t, 3> kSlotCounts = {10, 509, 32764};
constexpr size_t kAddresses = 1 << 16;  // Too many for a branch predictor to learn.

// The same slots, over the same host memory, in our structure and in the peer's.
struct Layout {
  explicit Layout(size_t count) : host(Pages(count * 512)) {
    // From 4 KiB to 2 MiB, evenly spread in magnitude.
    const auto size = [&] {
      return static_cast<uint64_t>(std::exp2(std::uniform_real_distribution(0.0, 9.0)(random))) *
             kFrameSize;
    };
    GuestAddress address;
    std::byte* next = host.data();
    for (size_t i = 0; i < count; ++i) {
      regions.push_back({address + size(), size(), next});
      next += regions.back().size;
      address = regions.back().address + regions.back().size;
    }
    const size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
    for (size_t i = 0; i < count; ++i) ids.push_back(Create(i));
    heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd - heap - ids.capacity() * sizeof(SlotId);
    peer.reset(vm_memory::Find<vm_memory::New>("peer_new")(regions.data(), count));

    // Every slot is as likely as any other, which is the harder case for an index.
    for (size_t i = 0; i < kAddresses; ++i) {
      const vm_memory::Region& region = regions[random() % count];
      const uint64_t offset = AlignDown(random() % region.size, 8);
      addresses.push_back(region.address + offset);
      Poke(ours, addresses.back(), addresses.back().value());
      sum_of_words += addresses.back().value();
      sum_of_pointers += AddressOf(region.host + offset).value();
    }
  }

  SlotId Create(size_t i) {
    return Must(ours.Create(regions[i].address,
                            host.Slice(regions[i].host - host.data(), regions[i].size)));
  }

  std::mt19937_64 random{1};
  const HostMemory host;
  std::vector<vm_memory::Region> regions;
  std::vector<SlotId> ids;
  GuestMemory ours;
  size_t heap_bytes = 0;
  std::unique_ptr<vm_memory::Memory, vm_memory::Free*> peer{
      nullptr, vm_memory::Find<vm_memory::Free>("peer_free")};
  std::vector<GuestAddress> addresses;
  uint64_t sum_of_words = 0;
  uint64_t sum_of_pointers = 0;
};

Layout& LayoutOf(size_t count) {
  static std::map<size_t, Layout> layouts;
  return layouts.try_emplace(count, count).first->second;
}

void Check(bool right) {
  if (!right) throw std::runtime_error("a look-up gave the wrong answer");
}

void Translate(const Layout& layout) {
  const MemoryView view = layout.ours.View();
  uint64_t sum = 0;
  for (const GuestAddress address : layout.addresses)
    sum += AddressOf(view.Translate(address).data()).value();
  Check(sum == layout.sum_of_pointers);
}

void Read8(const Layout& layout) {
  uint64_t sum = 0;
  for (const GuestAddress address : layout.addresses) {
    uint64_t word = 0;
    Check(layout.ours.Read(address, WritableBytesOf(word)).ok());
    sum += word;
  }
  Check(sum == layout.sum_of_words);
}

template <typename Slots>
void Find(const Slots& slots, const Layout& layout) {
  const auto view = slots.View();
  for (const GuestAddress address : layout.addresses) Check(view.Find(FrameOf(address)) != nullptr);
}

// One iteration is a pass over all the addresses.
void RegisterPass(const std::string& name, size_t count,
                  const std::function<void(const Layout&)>& pass) {
  Register(fmt::format("{}/{}", name, count),
           [=](benchmark::State& state) {
             const Layout& layout = LayoutOf(count);
             pass(layout);  // Whatever ran before has emptied the caches.
             for ([[maybe_unused]] auto iteration : state) pass(layout);
             state.counters["heap"] = static_cast<double>(layout.heap_bytes);
           })
      ->MinTime(0.04)
      ->Repetitions(15);  // Many short turns ride out a noisy host.
}

void RegisterPeerPass(const char* function, size_t count, uint64_t Layout::* expected) {
  RegisterPass(function, count, [=](const Layout& layout) {
    Check(vm_memory::Find<vm_memory::Sum>(function)(layout.peer.get(), layout.addresses.data(),
                                                    kAddresses) == layout.*expected);
  });
}

void FindInArray(const Layout& layout) {
  static ArraySlots array;
  static const bool filled =
      std::ranges::all_of(layout.regions, [](const vm_memory::Region& region) {
        return array.Create(region.address, HostMemory::Borrow({region.host, region.size})).ok();
      });
  Check(filled);
  Find(array, layout);
}

// Takes out slots at random, and then puts them back.
void Churn(benchmark::State& state, size_t count, bool ours) {
  constexpr size_t kChanges = 64;
  Layout& layout = LayoutOf(count);
  auto* const remove = vm_memory::Find<vm_memory::Change>("peer_remove");
  auto* const insert = vm_memory::Find<vm_memory::Change>("peer_insert");
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto time = [&](const char* counter, const auto& change) {
    const Stopwatch stopwatch;
    for (size_t i = 0; i < kChanges; ++i) change(order[i]);
    state.counters[counter].value += stopwatch.Seconds() * 1e9 / kChanges;
    state.counters[counter].flags = benchmark::Counter::kAvgIterations;
  };
  for ([[maybe_unused]] auto iteration : state) {
    for (size_t i = 0; i < kChanges; ++i)
      std::swap(order[i], order[i + layout.random() % (count - i)]);
    if (ours) {
      time("delete", [&](size_t i) { Must(layout.ours.Delete(layout.ids[i])); });
      time("insert", [&](size_t i) { layout.ids[i] = layout.Create(i); });
    } else {
      time("delete", [&](size_t i) { remove(layout.peer.get(), &layout.regions[i]); });
      time("insert", [&](size_t i) { insert(layout.peer.get(), &layout.regions[i]); });
    }
  }
}

// A section for every look-up, since that is where readers could get in each other's way.
void TranslateInThreads(benchmark::State& state, size_t threads) {
  const Layout& layout = LayoutOf(509);
  for ([[maybe_unused]] auto iteration : state) {
    state.counters["rate"] = TotalRate(threads, [&](size_t /*thread*/) {
      for (const GuestAddress address : layout.addresses)
        Check(!layout.ours.View().Translate(address).empty());
      return kAddresses;
    });
  }
}

}  // namespace

void RegisterLookups() {
  for (const size_t count : kSlotCounts) {
    RegisterPass("translate", count, Translate);
    RegisterPass("read8", count, Read8);
    RegisterPeerPass("peer_translate", count, &Layout::sum_of_pointers);
    RegisterPeerPass("peer_read_obj", count, &Layout::sum_of_words);
    RegisterPeerPass("peer_load", count, &Layout::sum_of_words);
  }
  RegisterPass("find", 10, [](const Layout& layout) { Find(layout.ours, layout); });
  RegisterPass("array_find", 10, FindInArray);
  Register("churn/509", [](benchmark::State& state) { Churn(state, 509, /*ours=*/true); });
  Register("churn/32764", [](benchmark::State& state) { Churn(state, 32764, /*ours=*/true); });
  Register("peer_churn", [](benchmark::State& state) { Churn(state, 32764, /*ours=*/false); });
  for (const size_t threads : {1, 2}) {
    Register(fmt::format("translate-threads/{}", threads),
             [=](benchmark::State& state) { TranslateInThreads(state, threads); })
        ->Iterations(1)
        ->Repetitions(15);
  }
}

std::vector<Table> TabulateLookups(const Results& results) {
  const auto each = [&](const char* name, size_t count) {
    return results.Get(fmt::format("{}/{}", name, count)) * 1e9 / kAddresses;
  };
  Table peer = {
      "Beside vm-memory",
      "Random addresses in slots of mixed sizes with holes between. translate is inside one\n"
      "read-side section; read8 pays for one each time, against the faster of read_obj and load."};
  constexpr std::array kTranslateTargets = {1.0, 2.0, 4.0};
  constexpr std::array kReadTargets = {1.0, 1.5, 2.0};
  for (size_t i = 0; i < kSlotCounts.size(); ++i) {
    const size_t n = kSlotCounts[i];
    peer.rows.push_back({fmt::format("translate-vs-vm-memory/{}", n), each("translate", n),
                         each("peer_translate", n), "ns", Better::kLower, kTranslateTargets[i]});
    peer.rows.push_back({fmt::format("read8-vs-vm-memory/{}", n), each("read8", n),
                         std::min(each("peer_read_obj", n), each("peer_load", n)), "ns",
                         Better::kLower, kReadTargets[i]});
  }
  peer.rows.push_back({"insert-vs-vm-memory/32764", results.Get("churn/32764", "insert"),
                       results.Get("peer_churn", "insert"), "ns", Better::kLower, 100});

  Table rest = {
      "Look-ups, changes and memory",
      "find and bytes-per-slot are against the sorted array, two threads against one, and\n"
      "changes at random places among 32,764 slots against the same among 509."};
  for (const std::string change : {"insert", "delete"}) {
    rest.rows.push_back({change + "/32764-vs-509", results.Get("churn/32764", change),
                         results.Get("churn/509", change), "ns", Better::kLower, 1.0 / 3});
  }
  rest.rows.push_back(
      {"find/10", each("find", 10), each("array_find", 10), "ns", Better::kLower, 1});
  rest.rows.push_back({"translate-2-threads", results.Get("translate-threads/2", "rate") / 1e6,
                       results.Get("translate-threads/1", "rate") / 1e6, "M/s", Better::kHigher,
                       1.8});
  for (const size_t count : {509, 32764}) {
    const auto per_slot = [&](double bytes) { return bytes / static_cast<double>(count); };
    rest.rows.push_back({fmt::format("bytes-per-slot/{}", count),
                         per_slot(results.Get(fmt::format("translate/{}", count), "heap")),
                         per_slot(static_cast<double>(ArraySlots::Bytes(count))), "B"});
  }
  return {peer, rest};
}

}  // namespace kvmcore::bench::memslot
