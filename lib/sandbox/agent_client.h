// The host's side of the guest's agent, of which it believes nothing that could harm the host. Each
// request has a connection of its own. Thread-safe.
#pragma once

#include "kvmcore/sandbox/sandbox.h"
#include "sandbox/wire/fields.h"

namespace kvmcore::sandbox {

// The most of a guest's bytes that one call holds in memory.
inline constexpr uint64_t kMaxGathered = 256_MiB;

bool HasAgent(const MachineConfig& config);

class AgentClient {
 public:
  // As `DialVsock`, for the agent's port.
  using Dial = std::function<absl::StatusOr<Fd>()>;

  // Once `stopped` is readable, nothing waits for the guest any more. It may be negative.
  AgentClient(Dial dial, int stopped) : dial_(std::move(dial)), stopped_(stopped) {}
  // `machine` outlives the result, and its commands.
  static absl::StatusOr<AgentClient> Of(Machine& machine);

  // These two add the time and a random seed. The first is for a guest that has booted.
  absl::Status SetUp(wire::Fields request) const;
  absl::Status GreetClone(const CloneIdentity& identity, bool has_only_moved) const;
  // Has the guest write out what it has cached.
  absl::Status Sync() const;

  // These are as `Sandbox`'s.
  absl::StatusOr<std::unique_ptr<RunningCommand>> Start(const Command& command) const;
  absl::Status CopyIn(const std::filesystem::path& host, const std::string& guest) const;
  absl::Status CopyOut(const std::string& guest, const std::filesystem::path& host,
                       uint64_t max_bytes) const;

  // The file takes the place of any other, or of a link, once it is whole.
  absl::Status WriteFile(const std::string& guest, std::string_view bytes, uint32_t mode) const;
  // Of up to `kMaxGathered` bytes.
  absl::StatusOr<std::string> ReadFile(const std::string& guest) const;

 private:
  // Tries until the agent listens.
  absl::StatusOr<Fd> Connect(std::chrono::steady_clock::time_point deadline) const;

  Dial dial_;
  int stopped_;
};

// One that is locally administered, and of one card.
MacAddress RandomMacAddress();

absl::Status CheckHostName(const std::string& name);
// Whether a clone with that configuration can take it.
absl::Status CheckIdentity(const CloneIdentity& identity, const MachineConfig& config);

}  // namespace kvmcore::sandbox
