#include "mmu/switch_model.h"

#include <utility>

#include "base/status.h"
#include "mmu/cr3_counts.h"
#include "mmu/shadow/fault.h"

namespace kvmcore::shadow {
namespace {

absl::Status CheckPool(const Cr3Scenario& scenario, uint32_t cpus) {
  const uint32_t needed = cpus * Cpu::RootsPinned(scenario) + kPagesPerFault;
  if (needed <= scenario.shadow_pages) return absl::OkStatus();
  return InvalidArgument(
      "{} CPUs with {} roots each need {} shadow pages, not {}; use more pages or fewer entries",
      cpus, Cpu::RootsPinned(scenario), needed, scenario.shadow_pages);
}

absl::Status CheckRange(const char* what, uint32_t value, uint32_t least, uint32_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return InvalidArgument("the model takes {} to {} {}, not {}", least, most, what, value);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SwitchModel>> SwitchModel::Create(const Cr3Scenario& scenario,
                                                                 bool remembers) {
  RETURN_IF_ERROR(CheckRange("entries", scenario.entries, 1, Cr3Scenario::kMaxEntries));
  RETURN_IF_ERROR(CheckRange("shadow pages", scenario.shadow_pages, Cr3Scenario::kMinShadowPages,
                             Cr3Scenario::kMaxShadowPages));
  RETURN_IF_ERROR(
      CheckRange("pages touched", scenario.pages_touched, 1, Cr3Scenario::kMaxPagesTouched));
  RETURN_IF_ERROR(CheckRange("regions", scenario.regions, 1, Cr3Scenario::kMaxRegions));
  RETURN_IF_ERROR(CheckPool(scenario, 1));
  std::unique_ptr<SwitchModel> model(new SwitchModel(scenario, remembers));
  RETURN_IF_ERROR(GuestKernel::Boot(model->memory_, scenario));
  return model;
}

absl::Status SwitchModel::Switch(const TaskSwitch& event) {
  if (Recall(event)) return absl::OkStatus();
  CatchUp();
  if (event.cpu >= cpus_.size() || !cpus_[event.cpu]) RETURN_IF_ERROR(AddCpu(event.cpu));
  Cpu& cpu = *cpus_[event.cpu];

  ASSIGN_OR_RETURN(Task* const task, FindOrBuild(cpu, event.next));
  if (remembers_ && task != nullptr) {
    RunAndRemember(cpu, *task);
  } else {
    RunTask(cpu, task);
  }
  if (event.ended != 0) End(cpu, event.ended);
  return absl::OkStatus();
}

absl::Status SwitchModel::AddCpu(uint32_t number) {
  if (number >= kMaxCpus) return OutOfRange("CPU {} is past the last, {}", number, kMaxCpus - 1);
  RETURN_IF_ERROR(CheckPool(scenario_, cpu_count_ + 1));
  ++cpu_count_;
  if (number >= cpus_.size()) cpus_.resize(number + 1);
  cpus_[number] =
      std::make_unique<Cpu>(memory_, pool_, scenario_, Fixes{}, GuestKernel::kKernelRoot);
  kernel_.OfferCr3Page(*cpus_[number]);
  return absl::OkStatus();
}

// Null for a task of the kernel's, which borrows the address space that it finds.
absl::StatusOr<SwitchModel::Task*> SwitchModel::FindOrBuild(Cpu& cpu, uint32_t id) {
  if (id == 0) return nullptr;
  if (const auto known = tasks_.find(id); known != tasks_.end()) return &known->second;
  if (tasks_.size() == kMaxLiveTasks) {
    return ResourceExhausted("more than {} tasks are alive at once", kMaxLiveTasks);
  }
  return &tasks_.emplace(id, Task{.space = kernel_.Build(cpu)}).first->second;
}

void SwitchModel::RunTask(Cpu& cpu, const Task* task) {
  if (task != nullptr) {
    if (cpu.cr3() != task->space.root) cpu.LoadCr3(task->space.root);
    kernel_.TouchUserPages(cpu);
  }
  kernel_.TouchKernelPages(cpu);
  ++cpu.counts().switches;
}

void SwitchModel::RunAndRemember(Cpu& cpu, Task& task) {
  const Cr3Counts counts_before = cpu.counts();
  const uint64_t created_before = pool_.created();
  RunTask(cpu, &task);
  const Cr3Counts counts = CountsSince(counts_before, cpu.counts());

  const bool built_all_there_is = pool_.used() == pool_.created() - created_before;
  const bool will_be_the_same_again = counts.exits() == counts.cr3_exits + counts.shadow_faults;
  if (!built_all_there_is || !will_be_the_same_again) return;
  task.rebuild = counts;
  rebuilt_ = {.cpu = &cpu, .task = &task};
}

bool SwitchModel::Recall(const TaskSwitch& event) {
  if (!rebuilt_ || event.ended != 0) return false;
  if (event.cpu >= cpus_.size() || cpus_[event.cpu].get() != rebuilt_->cpu) return false;
  const auto found = tasks_.find(event.next);
  if (found == tasks_.end()) return false;
  const Task& task = found->second;
  if (!task.rebuild || &task == rebuilt_->task) return false;
  rebuilt_->cpu->counts() += *task.rebuild;
  rebuilt_->task = &task;
  return true;
}

// Makes the last switch for real, if it was only recalled. It has been counted already.
void SwitchModel::CatchUp() {
  const std::optional<Rebuilt> last = std::exchange(rebuilt_, std::nullopt);
  if (!last || last->cpu->cr3() == last->task->space.root) return;
  const Cr3Counts counts = last->cpu->counts();
  RunTask(*last->cpu, last->task);
  last->cpu->counts() = counts;
}

void SwitchModel::End(Cpu& cpu, uint32_t id) {
  rebuilt_.reset();
  const auto task = tasks_.extract(id);
  if (!task) return;
  const AddressSpace& space = task.mapped().space;
  for (const std::unique_ptr<Cpu>& borrower : cpus_) {
    if (borrower && borrower->cr3() == space.root) borrower->LoadCr3(GuestKernel::kKernelRoot);
  }
  kernel_.TearDown(cpu, space);
}

std::map<uint32_t, Cr3Counts> SwitchModel::CountsByCpu() const {
  std::map<uint32_t, Cr3Counts> counts;
  for (uint32_t number = 0; number < cpus_.size(); ++number) {
    if (cpus_[number]) counts[number] = cpus_[number]->counts();
  }
  return counts;
}

}  // namespace kvmcore::shadow
