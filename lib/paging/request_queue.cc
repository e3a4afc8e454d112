#include "paging/request_queue.h"

namespace kvmcore {

void RequestQueue::Submit(Request request) {
  const MutexLock lock(mutex_);
  submitted_.push_back(std::move(request));
}

void RequestQueue::Admit() {
  const MutexLock lock(mutex_);
  waiting_.splice(waiting_.end(), submitted_);
}

size_t RequestQueue::Cancel(const void* owner) {
  Admit();
  const auto is_owners = [=](const Request& request) { return request.owner == owner; };
  return waiting_.remove_if(is_owners) + answering_.remove_if(is_owners);
}

void RequestQueue::FinishAll(PageOutcome outcome) {
  Admit();
  for (Request& request : waiting_) request.outcome = outcome;
  answering_.splice(answering_.end(), waiting_);
  Answer();
}

bool RequestQueue::Advance() {
  Admit();
  bool progress = false;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto request = next++;
    progress |= Advance(*request);
    if (!request->runs.empty()) continue;
    const bool stale = state_.memory.View().generation() != request->generation;
    request->outcome = stale ? PageOutcome::kSlotsChanged : PageOutcome::kReady;
    answering_.splice(answering_.end(), waiting_, request);
  }
  Answer();
  return progress;
}

// A request never goes back to a page that it has seen present, so it ends even if it is larger
// than the limit. It asks for no more at a time than is kept free, so that it evicts none of its
// own.
bool RequestQueue::Advance(Request& request) {
  PageRun& run = request.runs.back();
  const PageRun window = {run.first, std::min(run.count, fetcher_.max_window())};
  for (PageRun rest = window; rest.count != 0;) {
    const uint64_t count = fetcher_.Bring(rest, Urgency::kDemand);
    if (count == 0) break;
    rest = {rest.first + count, rest.count - count};
  }
  const PageRun present = state_.pages.Prefix(window, [](PageInfo info) { return info.present(); });
  run = {present.end(), run.count - present.count};
  if (run.count == 0) request.runs.pop_back();
  return present.count != 0;
}

// One at a time, since a callback may cancel others.
void RequestQueue::Answer() {
  while (!answering_.empty()) {
    const Request request = std::move(answering_.front());
    answering_.pop_front();
    request.done(request.outcome);
  }
}

}  // namespace kvmcore
