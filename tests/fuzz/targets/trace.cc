// Reads a scheduler's trace, and plays it in a small model.
#include <sstream>

#include "fuzz/targets.h"
#include "kvmcore/mmu/cr3_model.h"
#include "support/must.h"

namespace kvmcore::fuzz {

uint64_t FuzzTrace(Input input) {
  std::istringstream trace(input.Bytes());
  std::unique_ptr<Cr3Model> model;
  const absl::StatusOr<TraceSummary> summary = PlayTrace(trace, [&](const TaskSwitch& event) {
    if (!model) model = Must(Cr3Model::Create({.entries = 2, .shadow_pages = 16}));
    return model->Switch(event);
  });
  if (!summary.ok()) return 0;
  Require(model->Total().switches == summary->switches);
  return summary->switches;
}

}  // namespace kvmcore::fuzz
