#include "store/local_copy.h"

#include "store/bytes.h"
#include "store/summaries.h"

namespace kvmcore::store {
namespace {

// Whether what the cache knows of the name may be used. A copy that is whole does not need the
// store, so for a restore from that no failure to ask counts.
absl::StatusOr<bool> IsStillGood(const KnownName& known, const DiskCache& cache,
                                 const PatientStore& store, LocalCopy::Purpose purpose) {
  if (purpose != LocalCopy::Purpose::kRestore) return known.Confirm(store);
  if (known.is_fresh()) return true;
  const auto is_whole = std::bind_front(&LocalLayer::IsWhole, cache);
  if (!std::ranges::all_of(known.groups(), is_whole)) return known.Confirm(store);

  const absl::StatusOr<bool> is_current = known.Confirm(store.Impatient());
  if (is_current.ok()) return *is_current;
  store.Warn(WithContext("going on with this host's copy", is_current.status()));
  return true;
}

// It sets `fetched` if it has had to download the manifest.
absl::StatusOr<KnownName> LookUp(const DiskCache& cache, const PatientStore& store,
                                 const std::string& key, LocalCopy::Purpose purpose,
                                 std::optional<Manifest>& fetched) {
  if (std::optional<KnownName> known = KnownName::Recall(cache, store, key)) {
    ASSIGN_OR_RETURN(const bool is_good, IsStillGood(*known, cache, store, purpose));
    if (is_good) return *std::move(known);
  }
  return KnownName::Fetch(cache, store, key, fetched.emplace());
}

}  // namespace

LocalCopy::Fetching::Fetching(const LocalCopy& copy, Manifest whole)
    : manifest(std::move(whole)),
      kept(manifest, copy.cache_, copy.layers_),
      fetcher(copy.store_, copy.stop_.get_token(), manifest, kept) {}

absl::StatusOr<std::shared_ptr<LocalCopy>> LocalCopy::Open(std::shared_ptr<ObjectStore> objects,
                                                           const StoreOptions& options,
                                                           const std::string& name,
                                                           Purpose purpose) {
  const PatientStore store(std::move(objects), options);
  ASSIGN_OR_RETURN(const std::string key, SnapshotKey(name));
  ASSIGN_OR_RETURN(DiskCache cache, DiskCache::Open(options));
  if (purpose == Purpose::kPull) cache = cache.AsItIs();
  std::optional<Manifest> fetched;
  absl::StatusOr<KnownName> known = LookUp(cache, store, key, purpose, fetched);
  if (absl::IsNotFound(known.status()))
    return NotFound("there is no {}", DescribeStored(store, name));
  if (!known.ok()) return WithContext("cannot open snapshot " + Quote(name), known.status());

  std::shared_ptr<LocalCopy> copy(
      new LocalCopy(store, options.cancel, std::move(cache), *std::move(known)));
  RETURN_IF_ERROR(copy->HoldLayers());
  // A snapshot that is new to this host is sure to be missed.
  if (fetched) RETURN_IF_ERROR(copy->BeginFetching(std::move(fetched)).status());
  return copy;
}

absl::Status LocalCopy::HoldLayers() {
  bool is_whole = true;
  for (const std::string& group : known_.groups()) {
    ASSIGN_OR_RETURN(LocalLayer layer, LocalLayer::Open(cache_, group));
    is_whole &= layer.chunks().is_marked_whole();
    layers_.push_back(std::move(layer));
  }
  if (is_whole) {
    known_.Favour(cache_, store_);  // So that it is never older than its layers.
  } else {
    keeper_ = std::make_unique<PackKeeper>(store_, cache_, known_);
  }
  return absl::OkStatus();
}

absl::StatusOr<LocalCopy::Fetching*> LocalCopy::BeginFetching(std::optional<Manifest> whole) {
  const MutexLock lock(mutex_);
  if (fetching_) return fetching_.get();
  if (!whole) {
    ASSIGN_OR_RETURN(whole, known_.ReadWhole(store_));
  }
  fetching_ = std::make_unique<Fetching>(*this, *std::move(whole));
  fetching_->fetcher.WantWorkingSet();
  return fetching_.get();
}

absl::StatusOr<StandIns> LocalCopy::OpenStandIns() {
  StandIns stand_ins;
  ASSIGN_OR_RETURN(const auto state, snapshot::PartialFile::CreateNameless({}));
  RETURN_IF_ERROR(snapshot::WriteState(*state, outline().state));
  ASSIGN_OR_RETURN(stand_ins.state, state->Duplicate());

  for (size_t i = 0; i < layers_.size(); ++i) {
    if (!layers_[i].CheckStandIn().ok()) {
      ASSIGN_OR_RETURN(const Fetching* fetching, BeginFetching());
      RETURN_IF_ERROR(layers_[i].WriteStandIn(fetching->manifest.layers[i]));
    }
    const uint32_t image = outline().layers[i].image;
    ASSIGN_OR_RETURN(stand_ins.layers.emplace_back(), layers_[i].OpenForReading(image));
  }
  const Layer& memory = outline().layers[0];
  snapshot::OfferWorkingSet(layers_[0].stand_in_path(), memory.id, memory.size,
                            outline().working_set);
  return stand_ins;
}

absl::Status LocalCopy::FetchImages(uint32_t first, const Progress& progress) {
  ASSIGN_OR_RETURN(Fetching* const fetching, BeginFetching());
  const Manifest& manifest = fetching->manifest;
  const uint32_t first_layer =
      std::ranges::lower_bound(manifest.layers, first, {}, &Layer::image) - manifest.layers.begin();
  std::vector<ChunkRef> chunks;
  for (uint32_t layer = first_layer; layer < layers_.size(); ++layer) {
    std::ranges::copy(manifest.ChunksOf(layer), std::back_inserter(chunks));
  }
  uint64_t total = 0;
  for (const ChunkRef ref : chunks) total += manifest[ref].size;
  if (total > cache_.size()) {
    return ResourceExhausted("the store's cache of {} cannot hold {}; raise its size",
                             FormatSize(cache_.size()), FormatSize(total));
  }

  fetching->fetcher.Want(chunks);
  std::string stored;
  uint64_t done = 0;
  for (const ChunkRef ref : chunks) {
    stored.resize(manifest[ref].size);
    RETURN_IF_ERROR(fetching->fetcher.Read(ref, RoomIn(stored)));
    RETURN_IF_ERROR(fetching->kept.overflow());
    done += stored.size();
    if (progress) progress(done, total);
  }
  for (uint32_t layer = first_layer; layer < layers_.size(); ++layer) {
    RETURN_IF_ERROR(layers_[layer].chunks().MarkWhole());
  }
  const bool is_warmed = first == 0;
  if (!is_warmed) return absl::OkStatus();
  for (const std::string& group : known_.groups()) cache_.Favour(group);
  known_.Favour(cache_, store_);
  return absl::OkStatus();
}

absl::Status LocalCopy::Read(uint32_t layer, uint32_t chunk, std::span<std::byte> stored) {
  ASSIGN_OR_RETURN(Fetching* const fetching, BeginFetching());
  const Manifest& manifest = fetching->manifest;
  if (layer < layers_.size()) {
    const size_t index = manifest.layers[layer].LowerBound(chunk);
    for (const ChunkRef ref : manifest.ChunksOf(layer, index, index + 1)) {
      const bool is_it = manifest[ref].number == chunk && manifest[ref].size == stored.size();
      if (is_it) return fetching->fetcher.Read(ref, stored);
    }
  }
  return InvalidArgument("the snapshot has no such chunk as {}", chunk);
}

void LocalCopy::Advise(uint32_t layer, uint32_t first, uint32_t last) {
  Fetching* const fetching = BeginFetching().value_or(nullptr);
  if (fetching == nullptr || layer >= layers_.size()) return;
  const Layer& of_layer = fetching->manifest.layers[layer];
  fetching->fetcher.Want(fetching->manifest.ChunksOf(layer, of_layer.LowerBound(first),
                                                     of_layer.LowerBound(uint64_t{last} + 1)));
}

}  // namespace kvmcore::store
