// All that a guest's agent says, to each kind of request. A copy must stay inside its target.
#include "fuzz/targets.h"
#include "support/files.h"
#include "support/scripted_agent.h"

namespace kvmcore::fuzz {
namespace {

// The target's neighbour is what a short relative link or name would reach.
absl::Status CopyOutOf(const sandbox::AgentClient& agent) {
  namespace fs = std::filesystem;
  const ScratchDirectory files(kMemoryDirectory);
  const fs::path neighbour = files.path() / "n";
  create_directory(neighbour);
  absl::Status copied = agent.CopyOut("/a", files.path() / "t", 4096);
  for (const fs::path& made : fs::directory_iterator(files.path())) {
    Require(made == neighbour ? is_empty(made) : made.filename() == "t" && !is_symlink(made));
  }
  for (const fs::directory_entry& made : fs::recursive_directory_iterator(files.path())) {
    // So that it can be removed.
    if (!made.is_symlink()) permissions(made, fs::perms::owner_all);
  }
  return copied;
}

absl::Status RunCommandOn(const sandbox::AgentClient& agent) {
  const auto running = agent.Start({.arguments = {"true"}});
  if (!running.ok()) return running.status();
  const auto close = [](std::string_view) { return false; };
  const absl::StatusOr<CommandEnd> end = (*running)->Wait({.on_output = close});
  Require(!end.ok() || (end->status >= 0 && end->status <= UINT8_MAX));
  return end.status();
}

}  // namespace

uint64_t FuzzAgent(Input input) {
  const uint64_t request = input.Take(1) % 3;
  ScriptedAgent agent(input.Bytes(32_KiB));
  absl::Status result;
  if (request == 0) result = CopyOutOf(agent.client());
  if (request == 1) result = RunCommandOn(agent.client());
  if (request == 2) result = agent.client().Sync();
  Require(std::ranges::none_of(result.message(), [](unsigned char c) { return c < ' '; }));
  return result.ok() ? 1 : 0;
}

}  // namespace kvmcore::fuzz
