#include "snapshot/plain_diff.h"

#include <algorithm>

namespace kvmcore::snapshot {

// Firecracker writes a diff into a file of the right size that is already there. We replace that
// file whole or not at all, so its pages are written again, as the guest has them now.
void PlanPlainDiff(const std::filesystem::path& path, MemoryPlan& plan) {
  std::error_code ignored;
  const auto is_gone = [&](const Ancestor& parent) { return !exists(parent.path, ignored); };
  const auto is_replaced = [&](const Ancestor& parent) {
    return equivalent(parent.path, path, ignored);
  };
  Lineage& parents = plan.parents;

  const absl::StatusOr<InputFile> existing = InputFile::Open("memory file", path);
  if (existing.ok() && existing->size() == plan.size) {
    std::ranges::copy(DataExtents(existing->fd(), kFrameSize), std::back_inserter(plan.extents));
    plan.extents = Coalesce(std::move(plan.extents));
    if (!parents.empty() && is_replaced(parents[0])) parents.erase(parents.begin());
  }
  if (std::ranges::any_of(parents, is_replaced)) {
    // It takes the place of a base whose pages its extents do not give, and so must hold them all.
    plan.extents = {{0, plan.size}};
    parents.clear();
  }
  if (parents.size() == kMaxChainFiles || std::ranges::any_of(parents, is_gone)) parents.clear();
}

}  // namespace kvmcore::snapshot
