// Decides in which pack each of a manifest's chunks will be: one that the store has, or a new one.
// Thread-compatible.
//
// A chunk of the working set counts as stored only if it is in a hot pack. Scattered among cold
// ones, the set would take a request for each chunk.
#pragma once

#include <map>
#include <set>

#include "store/layout.h"
#include "store/manifest.h"
#include "store/pack.h"

namespace kvmcore::store {

struct NewPack {
  std::string key;
  std::vector<PackEntry> entries = {};
  std::vector<ChunkRef> chunks = {};  // One for each entry.
};

class Placement {
 public:
  // `manifest` outlives this.
  explicit Placement(Manifest& manifest);

  // Tells of a pack that the store has. The result does not depend on the order of these calls.
  void Offer(const PackName& pack, std::span<const PackEntry> entries);
  // The keys of those that hold any chunk of ours.
  std::vector<std::string> ChosenPacks() const;
  void Withdraw(const std::set<std::string>& keys);

  // Plans packs for the rest, and completes the manifest.
  std::vector<NewPack> Finish(const std::string& writer);

 private:
  struct Place {
    bool is_hot = false;               // The chunk, and not the pack.
    const std::string* key = nullptr;  // Among `keys_`. Null until it has a place.
    uint32_t offset = 0;
  };

  void PlanPacks(std::span<const ChunkRef> chunks, const PackName& name,
                 std::vector<NewPack>& packs);
  void Seal(NewPack pack, PackName name, std::vector<NewPack>& packs);
  void WritePlacesToManifest();

  Manifest& manifest_;
  std::vector<ChunkRef> hot_;
  std::vector<ChunkRef> all_;
  std::set<std::string> keys_;
  std::map<Digest, Place> places_;
};

}  // namespace kvmcore::store
