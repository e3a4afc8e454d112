// What a driver has set up in a device, whatever the transport. Section numbers in this directory
// are those of virtio 1.2.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kvmcore/base/units.h"

namespace kvmcore::virtio {

// 2.1
inline constexpr uint8_t kDriverOk = 4;
inline constexpr uint8_t kFeaturesOk = 8;
inline constexpr uint8_t kNeedsReset = 64;

// 6
inline constexpr uint64_t kIndirectDescriptors = 1 << 28;
inline constexpr uint64_t kEventIndex = 1 << 29;
inline constexpr uint64_t kVersion1 = uint64_t{1} << 32;

inline constexpr uint16_t kNoVector = 0xffff;

inline constexpr uint16_t kMaxQueues = 64;
inline constexpr uint16_t kMaxQueueSize = 256;
inline constexpr size_t kMaxChainLength = 1024;
inline constexpr uint64_t kMaxChainBytes = 64_MiB;

struct QueueState {
  uint16_t size = kMaxQueueSize;
  uint16_t vector = kNoVector;
  bool ready = false;
  uint64_t descriptors = 0;
  uint64_t available = 0;
  uint64_t used = 0;
  uint16_t position = 0;  // In the used ring.
  // The heads of the requests that were taken and not answered, oldest first. The available ring is
  // that many further on.
  std::vector<uint16_t> unanswered = {};

  bool operator==(const QueueState&) const = default;
};

struct State {
  uint8_t status = 0;
  uint64_t driver_features = 0;
  uint32_t device_feature_select = 0;
  uint32_t driver_feature_select = 0;
  uint32_t queue_select = 0;
  uint32_t config_generation = 0;
  uint16_t config_vector = kNoVector;
  std::vector<QueueState> queues = {};
  uint8_t interrupt_status = 0;
  std::string device = {};

  bool operator==(const State&) const = default;
};

}  // namespace kvmcore::virtio
