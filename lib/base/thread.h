// Threads that are good guests in someone else's process.
#pragma once

#include <functional>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

namespace kvmcore {

// Starts a named thread with asynchronous signals blocked, so that the process's signals go to
// the embedder's threads. The kernel keeps 15 characters of `name`.
absl::StatusOr<std::jthread> StartThread(const std::string& name, std::function<void()> body);

// How many CPUs the calling thread may run on.
size_t UsableCpus();

}  // namespace kvmcore
