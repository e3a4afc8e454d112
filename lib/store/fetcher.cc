#include "store/fetcher.h"

namespace kvmcore::store {
namespace {

// A wait for one chunk takes about as long as fetching a few hundred in bulk. So once a guest has
// missed one in every thousand, its waits have cost a fair part of what all of its memory would.
size_t SurprisesToBear(const Manifest& manifest) {
  constexpr size_t kChunksForEach = 1024;
  constexpr size_t kFewest = 32;
  size_t chunks = 0;
  for (const Layer& layer : manifest.layers) chunks += layer.image == 0 ? layer.chunks.size() : 0;
  return std::max(kFewest, chunks / kChunksForEach);
}

}  // namespace

Fetcher::Fetcher(const PatientStore& store, std::stop_token stop, const Manifest& manifest,
                 KeptChunks& kept)
    : stop_(std::move(stop)),
      manifest_(manifest),
      kept_(kept),
      downloader_(store, manifest, kept),
      jobs_(manifest.layers.size()),
      surprises_left_(SurprisesToBear(manifest)) {}

std::shared_ptr<Fetcher::Job>& Fetcher::JobOf(ChunkRef ref) {
  jobs_[ref.layer].resize(manifest_.layers[ref.layer].chunks.size());
  return jobs_[ref.layer][ref.index];
}

void Fetcher::WantWorkingSet() {
  Queue(manifest_.WorkingSetChunks(), Urgency::kSoon, /*first_size=*/256_KiB);
}

void Fetcher::WantAllMemory() {
  if (!kept_.overflow().ok()) return;
  const std::vector<Layer>& layers = manifest_.layers;
  for (uint32_t layer = 0; layer < layers.size() && layers[layer].image == 0; ++layer) {
    Queue(manifest_.ChunksOf(layer), Urgency::kWhenIdle);
  }
}

void Fetcher::Queue(std::vector<ChunkRef> chunks, Urgency urgency, uint64_t first_size) {
  std::erase_if(chunks, [this](ChunkRef ref) { return kept_.SeemsToHave(ref); });
  {
    const MutexLock lock(mutex_);
    std::deque<std::shared_ptr<Job>>& queue = queues_[static_cast<size_t>(urgency)];
    std::vector<ChunkRef> unplanned;
    for (const ChunkRef ref : chunks) {
      const std::shared_ptr<Job>& job = JobOf(ref);
      if (!job) unplanned.push_back(ref);
      const bool is_now_more_urgent = job && urgency < job->urgency;
      if (!is_now_more_urgent) continue;
      job->urgency = urgency;
      queue.push_back(job);  // It stays in the other too, and is passed over there.
    }
    for (Span& span : PlanSpans(manifest_, unplanned, first_size)) {
      queue.push_back(std::make_shared<Job>(Job{.span = std::move(span), .urgency = urgency}));
      for (const ChunkRef ref : queue.back()->span.chunks) JobOf(ref) = queue.back();
    }
  }
  StartWorkers();
}

void Fetcher::StartWorkers() {
  if (kept_.is_backed_up()) return;
  const auto work = [this] {
    while (const std::shared_ptr<Job> job = TakeNextOrRetire()) Do(*job);
  };
  const MutexLock lock(mutex_);
  for (size_t queued = queues_[0].size() + queues_[1].size(); queued != 0; --queued) {
    // With no thread to be had, readers fetch for themselves.
    if (workers_ == kConnections || !pool_.Run({.work = work}).ok()) return;
    ++workers_;
  }
}

std::shared_ptr<Fetcher::Job> Fetcher::TakeNextOrRetire() {
  const bool may_go_on = !stop_.stop_requested() && !kept_.is_backed_up();
  const bool has_room_for_guesses = kept_.overflow().ok();
  const MutexLock lock(mutex_);
  for (std::deque<std::shared_ptr<Job>>& queue : queues_) {
    while (may_go_on && !queue.empty()) {
      std::shared_ptr<Job> job = std::move(queue.front());
      queue.pop_front();
      const bool is_worth_it = job->urgency == Urgency::kSoon || has_room_for_guesses;
      if (job->stage != Stage::kQueued || !is_worth_it) continue;
      job->stage = Stage::kBegun;
      return job;
    }
  }
  --workers_;
  return nullptr;
}

void Fetcher::Do(Job& job) {
  absl::Status result = downloader_.FetchSpan(job.span, stop_);
  const MutexLock lock(mutex_);
  job.result = std::move(result);
  job.stage = Stage::kEnded;
  for (const ChunkRef ref : job.span.chunks) JobOf(ref).reset();
  job_ended_.NotifyAll();
}

absl::Status Fetcher::DoOrAwait(Job& job) {
  {
    const MutexLock lock(mutex_);
    while (job.stage == Stage::kBegun) job_ended_.Wait(mutex_);
    if (job.stage == Stage::kEnded) return job.result;
    job.stage = Stage::kBegun;
  }
  Do(job);
  return job.result;
}

std::shared_ptr<Fetcher::Job> Fetcher::LookAheadOf(ChunkRef ref) {
  std::shared_ptr<Job> job;
  Streams::Indexes ahead;
  bool has_borne_enough = false;
  {
    const MutexLock lock(mutex_);
    job = JobOf(ref);
    const bool is_a_surprise = !job || job->urgency == Urgency::kWhenIdle;
    ahead = streams_.NoteWait(ref, is_a_surprise);
    const bool counts = is_a_surprise && manifest_.layers[ref.layer].image == 0;
    if (counts && surprises_left_ != 0) has_borne_enough = --surprises_left_ == 0;
  }
  Want(manifest_.ChunksOf(ref.layer, ahead.first, ahead.end));
  if (has_borne_enough) WantAllMemory();
  return job;
}

absl::Status Fetcher::Read(ChunkRef ref, std::span<std::byte> stored) {
  if (kept_.Read(ref, stored)) {
    StartWorkers();  // They may have stopped until more had been read.
    return absl::OkStatus();
  }
  if (const std::shared_ptr<Job> job = LookAheadOf(ref)) RETURN_IF_ERROR(DoOrAwait(*job));
  if (kept_.Read(ref, stored)) return absl::OkStatus();
  return downloader_.FetchOne(ref, stored);
}

}  // namespace kvmcore::store
