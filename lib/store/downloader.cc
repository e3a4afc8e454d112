#include "store/downloader.h"

#include "base/thread.h"
#include "store/bytes.h"

namespace kvmcore::store {

absl::Status Downloader::FetchOne(ChunkRef ref, std::span<std::byte> stored) const {
  const StoredChunk& chunk = manifest_[ref];
  const std::string& pack = manifest_.summary.packs[chunk.pack];
  RETURN_IF_ERROR(LoadDigests());
  const auto check = [&](std::string_view bytes) {
    if (bytes.size() == chunk.size && Sha256(bytes) == chunk.hash) return absl::OkStatus();
    return DataLoss("{} in {} is damaged at offset {}; remove it, and push the snapshot again",
                    Quote(pack), store_.location(), chunk.offset);
  };
  ASSIGN_OR_RETURN(const std::string bytes, store_.Get(pack, chunk.offset, chunk.size, check));
  std::ranges::copy(SpanOf(bytes), stored.begin());
  kept_.Put(ref, bytes);
  return absl::OkStatus();
}

// They are all of one span.
absl::Status Downloader::Fetch(std::span<const ChunkRef> chunks) const {
  if (chunks.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(LoadDigests());
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  for (const ChunkRef ref : chunks) {
    start = std::min<uint64_t>(start, manifest_[ref].offset);
    end = std::max<uint64_t>(end, manifest_[ref].offset + manifest_[ref].size);
  }
  const std::string& pack = manifest_.summary.packs[manifest_[chunks[0]].pack];
  ASSIGN_OR_RETURN(const std::string bytes, store_.Get(pack, start, end - start));

  for (const ChunkRef ref : chunks) {
    const StoredChunk& chunk = manifest_[ref];
    if (chunk.offset - start + chunk.size > bytes.size()) continue;
    const std::string_view stored =
        std::string_view(bytes).substr(chunk.offset - start, chunk.size);
    if (Sha256(stored) == chunk.hash) kept_.Put(ref, stored);
  }
  return absl::OkStatus();
}

// Clones that start together want the same chunks. One that is stopped must not stop the others.
absl::Status Downloader::FetchSpan(const Span& span, const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds kLookingTime(5);
  constexpr int kMaxLooks = 200;
  std::vector<ChunkRef> left = span.chunks;
  for (int looks = 0; looks < kMaxLooks; ++looks) {
    std::vector<ChunkRef> ours;
    std::vector<ChunkRef> theirs;
    for (const ChunkRef ref : left) (kept_.Claim(ref) ? ours : theirs).push_back(ref);
    std::vector<ChunkRef> lacking = ours;
    std::erase_if(lacking, [this](ChunkRef ref) { return kept_.SeemsToHave(ref); });
    absl::Status fetched = Fetch(lacking);
    for (const ChunkRef ref : ours) kept_.Release(ref);

    left = std::move(theirs);
    if (!fetched.ok() || left.empty() || !SleepUnlessStopped(kLookingTime, stop)) return fetched;
  }
  return Fetch(left);
}

}  // namespace kvmcore::store
