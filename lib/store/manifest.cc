#include "store/manifest.h"

#include <bit>

#include "base/bits.h"
#include "base/flat_buffer.h"
#include "manifest_generated.h"
#include "snapshot/disk_files.h"
#include "snapshot/needed_chunks.h"
#include "store/bytes.h"
#include "store/layout.h"

namespace kvmcore::store {
namespace {

using snapshot::Checksum;

constexpr snapshot::Magic kManifestMagic = {'K', 'V', 'M', 'C', 'M', 'A', 'N', 'I'};
constexpr uint32_t kManifestVersion = 1;

// The summary, the contents and the table of chunks follow.
struct ManifestHeader {
  snapshot::Magic magic = kManifestMagic;
  uint32_t version = kManifestVersion;
  uint32_t summary_size = 0;
  uint32_t contents_size = 0;
  uint32_t chunk_count = 0;
  uint64_t summary_checksum = 0;
  uint64_t contents_checksum = 0;
  uint64_t table_checksum = 0;
};
static_assert(sizeof(ManifestHeader) == Manifest::kHeaderSize);

absl::Status BadManifest() { return DataLoss("its manifest is damaged"); }

absl::StatusOr<ManifestHeader> HeaderOf(std::string_view bytes) {
  const auto headers = ItemsIn<ManifestHeader>(bytes.substr(0, sizeof(ManifestHeader)));
  if (headers.empty() || headers[0].magic != kManifestMagic) {
    return DataLoss("it is truncated, or is not a snapshot's manifest");
  }
  if (headers[0].version == kManifestVersion) return headers[0];
  return FailedPrecondition("it has format version {}, and this kvmcore reads {}; use a later one",
                            headers[0].version, kManifestVersion);
}

// Takes a part from the front of `rest`.
absl::StatusOr<std::string_view> TakePart(std::string_view& rest, uint64_t size,
                                          uint64_t checksum) {
  const std::string_view part = rest.substr(0, size);
  if (part.size() != size || Checksum(SpanOf(part)) != checksum) return BadManifest();
  rest.remove_prefix(size);
  return part;
}

absl::StatusOr<snapshot::Id> IdIn(const std::string& bytes) {
  if (bytes.size() != sizeof(snapshot::Id)) return BadManifest();
  return ItemsIn<snapshot::Id>(bytes)[0];
}

bool IsSound(const StoredChunk& chunk, const Layer& layer, size_t packs) {
  const uint64_t data_size = std::popcount(chunk.data) * kFrameSize;
  const uint64_t end =
      chunk.number * snapshot::kChunkSize + std::bit_width(chunk.held) * kFrameSize;
  if ((chunk.data & ~chunk.held) != 0 || end > layer.size) return false;
  const bool is_as_it_is = chunk.codec == snapshot::Codec::kNone;
  if (chunk.codec > snapshot::Codec::kLz4 || is_as_it_is != (chunk.size == data_size)) return false;
  if (chunk.data == 0) return chunk.size == 0;
  const bool has_a_place = chunk.pack < packs && chunk.offset <= kMaxObjectSize;
  return has_a_place && chunk.size != 0 && chunk.size <= data_size;
}

bool IsSound(const Layer& layer, size_t packs) {
  const bool is_in_order = std::ranges::adjacent_find(layer.chunks, std::greater_equal(),
                                                      &StoredChunk::number) == layer.chunks.end();
  const auto is_sound = [&](const StoredChunk& chunk) { return IsSound(chunk, layer, packs); };
  return layer.size <= kMaxMemory && IsAligned(layer.size, kFrameSize) && is_in_order &&
         std::ranges::all_of(layer.chunks, is_sound);
}

// With no `table`, they get no chunks.
absl::StatusOr<std::vector<Layer>> LayersOf(const stored::ContentsT& contents,
                                            std::optional<std::string_view> table, size_t packs) {
  const auto& images = contents.images;
  if (images.empty() || images.size() > 1 + snapshot::kMaxDisks) return BadManifest();
  std::vector<Layer> layers;
  for (uint32_t image = 0; image < images.size(); ++image) {
    const auto& records = images[image]->layers;
    if (records.empty() || records.size() > snapshot::kMaxChainFiles) return BadManifest();
    for (const auto& record : records) {
      Layer layer = {.image = image, .size = images[image]->size};
      ASSIGN_OR_RETURN(layer.id, IdIn(record->id));
      if (table) {
        layer.chunks =
            ItemsIn<StoredChunk>(table->substr(0, record->chunk_count * sizeof(StoredChunk)));
        if (layer.chunks.size() != record->chunk_count) return BadManifest();
        table->remove_prefix(layer.chunks.size() * sizeof(StoredChunk));
      }
      if (!IsSound(layer, packs)) return BadManifest();
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

absl::StatusOr<Manifest> DecodeManifest(std::string_view bytes, bool with_table) {
  Manifest manifest;
  ASSIGN_OR_RETURN(manifest.summary, Summary::Decode(bytes));
  ASSIGN_OR_RETURN(const ManifestHeader header, HeaderOf(bytes));
  if (header.chunk_count > kMaxSnapshotChunks) return BadManifest();
  bytes.remove_prefix(sizeof(header) + header.summary_size);
  ASSIGN_OR_RETURN(const auto part,
                   TakePart(bytes, header.contents_size, header.contents_checksum));
  std::optional<std::string_view> table;
  if (with_table) {
    const uint64_t table_size = header.chunk_count * sizeof(StoredChunk);
    ASSIGN_OR_RETURN(table, TakePart(bytes, table_size, header.table_checksum));
  }

  absl::StatusOr<stored::ContentsT> contents = Unpack<stored::ContentsT>(std::string(part));
  if (!contents.ok()) return BadManifest();
  ASSIGN_OR_RETURN(manifest.layers, LayersOf(*contents, table, manifest.summary.packs.size()));
  manifest.state = {.id = manifest.summary.id,
                    .contents = std::move(contents->state),
                    .version = contents->state_version};
  manifest.working_set = {.runs = ItemsIn<snapshot::ListedRun>(contents->working_set),
                          .recordings = contents->recordings};
  if (!manifest.working_set.IsSound(manifest.layers[0].size)) return BadManifest();
  return manifest;
}

std::string EncodeSummary(const Summary& summary) {
  stored::SummaryT record;
  record.id = StringOf(summary.id);
  record.memory_bytes = summary.memory_bytes;
  record.stored_bytes = summary.stored_bytes;
  record.packs = summary.packs;
  return Pack(record);
}

std::string EncodeContents(const Manifest& manifest) {
  stored::ContentsT contents;
  contents.state = manifest.state.contents;
  contents.state_version = manifest.state.version;
  contents.working_set = TextOf(std::span(manifest.working_set.runs));
  contents.recordings = manifest.working_set.recordings;
  for (const Layer& layer : manifest.layers) {
    const bool begins_an_image = layer.image == contents.images.size();
    if (begins_an_image) contents.images.push_back(std::make_unique<stored::ImageT>());
    stored::ImageT& image = *contents.images.back();
    image.size = layer.size;
    stored::LayerT& record = *image.layers.emplace_back(std::make_unique<stored::LayerT>());
    record.id = StringOf(layer.id);
    record.chunk_count = layer.chunks.size();
  }
  return Pack(contents);
}

}  // namespace

size_t Layer::LowerBound(uint64_t number) const {
  return std::ranges::lower_bound(chunks, number, {}, &StoredChunk::number) - chunks.begin();
}

Digest Layer::ComputeName() const {
  constexpr size_t kBytesBeforeThePlace = offsetof(StoredChunk, pack);
  std::string described = StringOf(id) + StringOf(size);
  described.reserve(described.size() + chunks.size() * kBytesBeforeThePlace);
  for (const StoredChunk& chunk : chunks) {
    described += TextOf(BytesOf(chunk).first(kBytesBeforeThePlace));
  }
  return Sha256(described);
}

absl::StatusOr<uint64_t> Summary::EndIn(std::string_view start) {
  ASSIGN_OR_RETURN(const ManifestHeader header, HeaderOf(start));
  if (header.summary_size > kMaxObjectSize) return BadManifest();
  return sizeof(header) + header.summary_size;
}

absl::StatusOr<Summary> Summary::Decode(std::string_view start) {
  ASSIGN_OR_RETURN(const ManifestHeader header, HeaderOf(start));
  start.remove_prefix(sizeof(header));
  ASSIGN_OR_RETURN(const auto part, TakePart(start, header.summary_size, header.summary_checksum));
  absl::StatusOr<stored::SummaryT> record = Unpack<stored::SummaryT>(std::string(part));
  const auto names_a_pack = [](const std::string& key) { return PackName::Parse(key).has_value(); };
  if (!record.ok() || !std::ranges::all_of(record->packs, names_a_pack)) return BadManifest();
  ASSIGN_OR_RETURN(const snapshot::Id id, IdIn(record->id));
  return Summary{.id = id,
                 .memory_bytes = record->memory_bytes,
                 .stored_bytes = record->stored_bytes,
                 .packs = std::move(record->packs)};
}

absl::StatusOr<Manifest> Manifest::Decode(std::string_view bytes) {
  return DecodeManifest(bytes, /*with_table=*/true);
}

absl::StatusOr<uint64_t> Manifest::OutlineEndIn(std::string_view start) {
  ASSIGN_OR_RETURN(const ManifestHeader header, HeaderOf(start));
  return sizeof(header) + header.summary_size + header.contents_size;
}

absl::StatusOr<Manifest> Manifest::DecodeOutline(std::string_view start) {
  return DecodeManifest(start, /*with_table=*/false);
}

std::string Manifest::Encode() const {
  const std::string summary_part = EncodeSummary(summary);
  const std::string contents = EncodeContents(*this);
  std::string table;
  for (const Layer& layer : layers) table += TextOf(std::span(layer.chunks));

  const ManifestHeader header = {
      .summary_size = static_cast<uint32_t>(summary_part.size()),
      .contents_size = static_cast<uint32_t>(contents.size()),
      .chunk_count = static_cast<uint32_t>(table.size() / sizeof(StoredChunk)),
      .summary_checksum = Checksum(SpanOf(summary_part)),
      .contents_checksum = Checksum(SpanOf(contents)),
      .table_checksum = Checksum(SpanOf(table))};
  return StringOf(header) + summary_part + contents + table;
}

std::vector<ChunkRef> Manifest::WorkingSetChunks() const {
  std::vector<ChunkRef> refs;
  for (const snapshot::NeededChunk& needed : snapshot::ChunksOf(working_set.runs)) {
    const uint64_t number = needed.offset / snapshot::kChunkSize;
    uint32_t undecided = snapshot::kWholeChunk;
    for (uint32_t layer = 0; layer < layers.size() && layers[layer].image == 0; ++layer) {
      const ChunkRef ref = {.layer = layer,
                            .index = static_cast<uint32_t>(layers[layer].LowerBound(number))};
      if (ref.index == layers[layer].chunks.size() || (*this)[ref].number != number) continue;
      if (((*this)[ref].data & undecided) != 0) refs.push_back(ref);
      undecided &= ~uint32_t{(*this)[ref].held};
    }
  }
  return refs;
}

std::vector<ChunkRef> Manifest::ChunksOf(uint32_t layer, size_t first, size_t end) const {
  const std::vector<StoredChunk>& chunks = layers[layer].chunks;
  std::vector<ChunkRef> refs;
  for (size_t index = first; index < std::min(end, chunks.size()); ++index) {
    if (chunks[index].size == 0) continue;
    refs.push_back({.layer = layer, .index = static_cast<uint32_t>(index)});
  }
  return refs;
}

}  // namespace kvmcore::store
