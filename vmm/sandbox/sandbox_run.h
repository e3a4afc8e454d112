// What a `vmm` that runs a guest does with that one's agent.
#pragma once

#include <optional>
#include <thread>

#include "commands.h"
#include "sandbox/job.h"
#include "sandbox/plan.h"
#include "sandbox/sandbox_flags.h"

namespace vmm {

class SandboxRun final : public Errand {
 public:
  // For a guest that boots. It converts the image, and so comes before the process is confined.
  static absl::StatusOr<std::unique_ptr<SandboxRun>> ToBoot(RootFlags root, CommandFlags command,
                                                            kvmcore::ControlOptions& options);
  // For one that is restored, forked or received, which may turn out to have no agent.
  SandboxRun(kvmcore::CloneIdentity identity, const CommandFlags& command);

  bool takes_the_streams() const override { return plan_ || job_; }
  absl::Status Prepare(kvmcore::Machine& machine) override;
  std::optional<Outcome> Do(kvmcore::Machine& machine,
                            const std::function<void()>& on_begun) override;
  bool Signal(int signal) override { return job_ && job_->Signal(signal); }

 private:
  std::optional<kvmcore::sandbox::Plan> plan_;
  kvmcore::CloneIdentity identity_;
  std::unique_ptr<Job> job_;
  std::jthread greeter_;
};

}  // namespace vmm
