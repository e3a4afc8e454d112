#include "base/async_io.h"

namespace kvmcore {

void AsyncIo::Start(std::unique_ptr<IoJob> job, const Transfer& transfer) {
  if (!ring_ || transfer.fd < 0 || ring_->full()) {
    job->OnTransferEnd(/*whole=*/false);
    Start(std::move(job));
    return;
  }
  ++in_flight_;
  ring_->Queue(transfer, [this, queued = job.release()](bool whole) {
    --in_flight_;
    std::unique_ptr<IoJob> ended(queued);
    ended->OnTransferEnd(whole);
    if (whole) {
      ended->End(absl::OkStatus());
    } else {
      Start(std::move(ended));
    }
  });
}

void AsyncIo::Start(std::unique_ptr<IoJob> job) {
  // The job, and whatever it owns, is destroyed on our thread.
  struct Pending {
    std::unique_ptr<IoJob> job;
    absl::Status result;
  };
  auto* pending = new Pending{std::move(job), {}};
  const auto report = [this, pending] {
    mailbox_.Post([this, pending] {
      --in_flight_;
      const std::unique_ptr<Pending> ended(pending);
      ended->job->End(ended->result);
    });
  };
  ++in_flight_;
  const absl::Status started =
      workers_.Run({[pending] { pending->result = pending->job->Run(); }, report});
  if (started.ok()) return;
  pending->result = started;
  report();
}

}  // namespace kvmcore
