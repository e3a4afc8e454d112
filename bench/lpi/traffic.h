// Device threads signal MSIs while vCPU threads take them.
#pragma once

#include <atomic>
#include <latch>
#include <semaphore>
#include <thread>
#include <vector>

#include <benchmark/benchmark.h>

#include "harness/stopwatch.h"
#include "lpi/designs.h"

namespace kvmcore::bench {

template <typename Design>
class Traffic {
 public:
  explicit Traffic(const Shape& shape) : shape_(shape) {}

  void Run(benchmark::State& state) {
    std::vector<std::jthread> vcpus(shape_.vcpus);
    std::vector<std::jthread> devices(shape_.devices);
    for (uint32_t id = 0; id < shape_.vcpus; ++id) {
      vcpus[id] = std::jthread([this, id](const std::stop_token& stop) { Vcpu(stop, id); });
    }
    for (uint32_t id = 0; id < shape_.devices; ++id)
      devices[id] = std::jthread([this, id] { Device(id); });
    std::jthread remapper;
    if (shape_.remapping)
      remapper = std::jthread([this](const std::stop_token& stop) { Remap(stop); });
    ready_.wait();
    is_time_up_ = !all_finished_.try_acquire_for(kTimeLimit);
    devices.clear();
    remapper = {};
    vcpus.clear();

    if (signalled_ != taken_ + merged_) throw std::runtime_error("an MSI was lost or doubled");
    state.SetIterationTime(seconds_);
    state.counters["signalled"] = static_cast<double>(signalled_) / seconds_ / 1e6;
    state.counters["taken"] = static_cast<double>(taken_) / stopwatch_.Seconds() / 1e6;
    state.counters["missed"] =
        static_cast<double>(design_.misses()) / static_cast<double>(signalled_);
    state.counters["remaps"] = static_cast<double>(remaps_) / seconds_;
  }

 private:
  // A slow design stops short of its iterations.
  static constexpr std::chrono::milliseconds kTimeLimit{500};

  // The clock runs from the first device's start to the last one's end, and for LPIs taken, on
  // until the vCPUs are done.
  void Device(uint32_t id) {
    ready_.arrive_and_wait();
    std::call_once(started_, [&] { stopwatch_ = {}; });
    uint64_t signalled = 0;
    uint64_t merged = 0;
    const uint64_t total = uint64_t{shape_.iterations} * shape_.events;
    for (uint32_t event = 0; signalled < total;
         event = event + 1 == shape_.events ? 0 : event + 1) {
      merged += design_.Signal({kDoorbell, event, id}) == Delivery::kMerged ? 1 : 0;
      ++signalled;
      if (is_time_up_.load(std::memory_order_relaxed)) break;
    }
    signalled_ += signalled;
    merged_ += merged;
    if (++finished_ < shape_.devices) return;
    seconds_ = stopwatch_.Seconds();
    all_finished_.release();
  }

  void Vcpu(const std::stop_token& stop, uint32_t id) {
    const std::stop_callback wake(stop, [&] { gic_.sink->Wake(id); });
    ready_.count_down();
    uint64_t taken = 0;
    for (bool last = false; !last;) {
      gic_.sink->Wait(id);
      last = stop.stop_requested();
      while (const std::optional<uint32_t> intid = gic_.sink->Acknowledge(id)) {
        design_.Retire(*intid);
        ++taken;
      }
    }
    taken_ += taken;
  }

  void Remap(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      design_.Invalidate();
      ++remaps_;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  const Shape shape_;
  Gic gic_{shape_.vcpus};
  Design design_{gic_, shape_};
  alignas(kFalseSharingRange) std::latch ready_{shape_.vcpus + shape_.devices};
  std::once_flag started_;
  std::binary_semaphore all_finished_{0};
  std::atomic<bool> is_time_up_ = false;
  Stopwatch stopwatch_;
  std::atomic<uint64_t> signalled_ = 0;
  std::atomic<uint64_t> merged_ = 0;
  std::atomic<uint64_t> taken_ = 0;
  std::atomic<uint32_t> finished_ = 0;
  uint64_t remaps_ = 0;
  double seconds_ = 0;
};

}  // namespace kvmcore::bench
