// The one implementation of `Cr3Model`. Thread-compatible.
//
// With no page cache, a guest's only CPU rebuilds every shadow on every switch, and so a switch to
// a given task always counts the same. The model then adds the counts that it remembers, and leaves
// the tables behind until some other event needs them.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "kvmcore/mmu/cr3_model.h"
#include "mmu/shadow/guest_kernel.h"

namespace kvmcore::shadow {

class SwitchModel final : public Cr3Model {
 public:
  // Without `remembers`, it is slower and counts the same.
  static absl::StatusOr<std::unique_ptr<SwitchModel>> Create(const Cr3Scenario& scenario,
                                                             bool remembers = true);

  absl::Status Switch(const TaskSwitch& event) override;
  std::map<uint32_t, Cr3Counts> CountsByCpu() const override;
  uint64_t shadow_pages_created() const { return pool_.created(); }

 private:
  struct Task {
    AddressSpace space;
    std::optional<Cr3Counts> rebuild = {};  // Of a switch to it that finds the pool empty.
  };

  SwitchModel(const Cr3Scenario& scenario, bool remembers)
      : scenario_(scenario), remembers_(remembers && scenario.mode == ShadowMode::kNoPageCache) {}

  absl::Status AddCpu(uint32_t number);
  absl::StatusOr<Task*> FindOrBuild(Cpu& cpu, uint32_t id);
  void RunTask(Cpu& cpu, const Task* task);
  void RunAndRemember(Cpu& cpu, Task& task);
  bool Recall(const TaskSwitch& event);
  void CatchUp();
  void End(Cpu& cpu, uint32_t id);

  const Cr3Scenario scenario_;
  const bool remembers_;
  GuestMemory memory_;
  Pool pool_{scenario_.shadow_pages, {}};
  GuestKernel kernel_{memory_, scenario_};
  std::vector<std::unique_ptr<Cpu>> cpus_;
  uint32_t cpu_count_ = 0;
  std::unordered_map<uint32_t, Task> tasks_;

  // Set while the pool holds, or would once it caught up, only what the last switch built.
  struct Rebuilt {
    Cpu* cpu;
    const Task* task;
  };
  std::optional<Rebuilt> rebuilt_;
};

}  // namespace kvmcore::shadow
