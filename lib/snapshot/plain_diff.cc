#include "snapshot/plain_diff.h"

#include <algorithm>

#include "snapshot/copy.h"

namespace kvmcore::snapshot {
namespace {

// Ends a copy at the first frame that is not zeros.
class WitnessFinder final : public Sink {
 public:
  absl::Status WriteWindow(Window& window, const FrameMask& /*zeros*/) override {
    return window.ForEachRun(window.frames, [this](uint64_t offset, std::span<std::byte>) {
      offset_ = offset;
      return absl::CancelledError();
    });
  }

  std::optional<uint64_t> offset() const {
    if (offset_ == kNone) return std::nullopt;
    return offset_.load();
  }

 private:
  static constexpr uint64_t kNone = UINT64_MAX;

  std::atomic<uint64_t> offset_ = kNone;
};

// Firecracker writes a diff into a file of the right size that is already there. We replace that
// file whole or not at all, so its pages are written again, as the guest has them now.
void TakeOverExistingFile(const std::filesystem::path& path, std::vector<Extent>& extents,
                          MemoryPlan& plan) {
  std::error_code ignored;
  const auto is_replaced = [&](const Ancestor& parent) {
    return equivalent(parent.path, path, ignored);
  };
  Lineage& parents = plan.parents;

  const absl::StatusOr<InputFile> existing = InputFile::Open("memory file", path);
  if (existing.ok() && existing->size() == plan.size) {
    std::ranges::copy(DataExtents(existing->fd(), kFrameSize), std::back_inserter(extents));
    extents = Coalesce(std::move(extents));
    if (!parents.empty() && is_replaced(parents[0])) parents.erase(parents.begin());
  }
  // A chain is of no use with a link gone. The client then has to merge this diff, as is usual.
  if (std::ranges::any_of(parents, is_replaced)) parents.clear();
}

bool CanBeNamed(const Lineage& parents) {
  std::error_code ignored;
  const auto is_there = [&](const Ancestor& parent) { return exists(parent.path, ignored); };
  return parents.size() < kMaxChainFiles && std::ranges::all_of(parents, is_there);
}

}  // namespace

absl::Status PlanPlainDiff(const Image& memory, const std::filesystem::path& path,
                           std::vector<Extent>& extents, MemoryPlan& plan) {
  TakeOverExistingFile(path, extents, plan);

  WitnessFinder finder;
  const absl::Status searched = Copy(memory, Complement(extents, plan.size), finder);
  plan.witness = finder.offset();
  if (!plan.witness) RETURN_IF_ERROR(searched);

  // With no witness, the diff holds all that is not zeros, and needs no base.
  if (!plan.witness || !CanBeNamed(plan.parents)) plan.parents.clear();
  return absl::OkStatus();
}

}  // namespace kvmcore::snapshot
