// Threads that are good guests in someone else's process.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

namespace kvmcore {

// Starts a named thread with asynchronous signals blocked, so that the process's signals go to
// the embedder's threads. The kernel keeps 15 characters of `name`.
absl::StatusOr<std::jthread> StartThread(const std::string& name, std::function<void()> body);
// The same, for a body that ends when it is asked to.
absl::StatusOr<std::jthread> StartStoppableThread(const std::string& name,
                                                  std::function<void(const std::stop_token&)> body);

// Returns whether it slept for all of that time.
bool SleepUnlessStopped(std::chrono::nanoseconds time, const std::stop_token& stop);

// How many CPUs the calling thread may run on.
size_t UsableCpus();

}  // namespace kvmcore
