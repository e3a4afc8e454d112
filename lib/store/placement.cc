#include "store/placement.h"

namespace kvmcore::store {

Placement::Placement(Manifest& manifest) : manifest_(manifest), hot_(manifest.WorkingSetChunks()) {
  for (uint32_t layer = 0; layer < manifest.layers.size(); ++layer) {
    std::ranges::copy(manifest.ChunksOf(layer), std::back_inserter(all_));
  }
  for (const ChunkRef ref : all_) places_.try_emplace(manifest[ref].hash);
  for (const ChunkRef ref : hot_) places_[manifest[ref].hash].is_hot = true;
}

// Of several copies the first by key is taken, so that neighbours stay in the same pack.
void Placement::Offer(const PackName& pack, std::span<const PackEntry> entries) {
  const std::string* key = &*keys_.insert(pack.Key()).first;
  for (const PackEntry& entry : entries) {
    const auto found = places_.find(entry.hash);
    if (found == places_.end()) continue;
    Place& place = found->second;
    const bool has_a_better = place.key != nullptr && *place.key <= *key;
    if (has_a_better || (place.is_hot && !pack.is_hot)) continue;
    place.key = key;
    place.offset = entry.offset;
  }
}

std::vector<std::string> Placement::ChosenPacks() const {
  std::set<std::string> chosen;
  for (const auto& [hash, place] : places_) {
    if (place.key != nullptr) chosen.insert(*place.key);
  }
  return {chosen.begin(), chosen.end()};
}

void Placement::Withdraw(const std::set<std::string>& keys) {
  for (auto& [hash, place] : places_) {
    if (place.key != nullptr && keys.contains(*place.key)) place.key = nullptr;
  }
}

void Placement::PlanPacks(std::span<const ChunkRef> chunks, const PackName& name,
                          std::vector<NewPack>& packs) {
  NewPack pack;
  std::set<Digest> in_pack;
  uint32_t size = 0;
  for (const ChunkRef ref : chunks) {
    const StoredChunk& chunk = manifest_[ref];
    if (places_[chunk.hash].key != nullptr || !in_pack.insert(chunk.hash).second) continue;
    pack.entries.push_back({.hash = chunk.hash, .offset = size, .size = chunk.size});
    pack.chunks.push_back(ref);
    size += chunk.size;
    if (size < kPackSize && pack.chunks.size() < kMaxPackChunks) continue;
    Seal(std::exchange(pack, {}), name, packs);
    in_pack.clear();
    size = 0;
  }
  if (!pack.chunks.empty()) Seal(std::move(pack), name, packs);
}

// Only now is the length of its list known, and so its key and its offsets.
void Placement::Seal(NewPack pack, PackName name, std::vector<NewPack>& packs) {
  name.number = packs.size();
  name.chunks = pack.chunks.size();
  pack.key = name.Key();
  for (PackEntry& entry : pack.entries) entry.offset += PackListSize(name.chunks);
  Offer(name, pack.entries);
  packs.push_back(std::move(pack));
}

void Placement::WritePlacesToManifest() {
  Summary& summary = manifest_.summary;
  summary.packs = ChosenPacks();
  std::set<const Place*> counted;
  for (const ChunkRef ref : all_) {
    StoredChunk& chunk = manifest_[ref];
    const Place& place = places_[chunk.hash];
    chunk.pack = std::ranges::lower_bound(summary.packs, *place.key) - summary.packs.begin();
    chunk.offset = place.offset;
    if (counted.insert(&place).second) summary.stored_bytes += chunk.size;
  }
}

std::vector<NewPack> Placement::Finish(const std::string& writer) {
  std::vector<NewPack> packs;
  PlanPacks(hot_, {.writer = writer, .is_hot = true}, packs);
  PlanPacks(all_, {.writer = writer, .is_hot = false}, packs);
  WritePlacesToManifest();
  return packs;
}

}  // namespace kvmcore::store
