#include "kvmcore/mmu/cr3_model.h"

#include "mmu/switch_model.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<Cr3Model>> Cr3Model::Create(const Cr3Scenario& scenario) {
  return shadow::SwitchModel::Create(scenario);
}

Cr3Counts Cr3Model::Total() const {
  Cr3Counts total;
  for (const auto& [cpu, counts] : CountsByCpu()) total += counts;
  return total;
}

}  // namespace kvmcore
