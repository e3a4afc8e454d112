// Reads what a store sends: a manifest, whose checksums are first made good, and S3's XML.
#include "fuzz/targets.h"
#include "store/bytes.h"
#include "store/s3/answers.h"
#include "store/spans.h"

namespace kvmcore::fuzz {
namespace {

// The header has the sizes of three parts from offset 12, and their checksums from 24.
void MendManifestChecksums(std::string& bytes) {
  if (bytes.size() < store::Manifest::kHeaderSize) return;
  const std::span<std::byte> header = store::RoomIn(bytes);
  std::string_view rest = std::string_view(bytes).substr(store::Manifest::kHeaderSize);
  for (size_t part = 0; part < 3; ++part) {
    const uint64_t unit = part == 2 ? sizeof(store::StoredChunk) : 1;
    const std::string_view its =
        rest.substr(0, LoadLittleEndian(header.subspan(12 + 4 * part, 4)) * unit);
    StoreLittleEndian(snapshot::Checksum(store::SpanOf(its)), header.subspan(24 + 8 * part, 8));
    rest.remove_prefix(its.size());
  }
}

}  // namespace

uint64_t FuzzStore(Input input) {
  std::string bytes = input.Bytes();
  store::S3Error::In({.status = 400, .body = bytes, .bucket_region = ""}).AsStatus().IgnoreError();
  if (store::ListingPage::Parse(bytes).ok()) return 1;

  MendManifestChecksums(bytes);
  const absl::StatusOr<store::Manifest> manifest = store::Manifest::Decode(bytes);
  if (!manifest.ok()) return 0;
  Require(store::Manifest::Decode(manifest->Encode()).ok());
  std::vector<store::ChunkRef> chunks = manifest->WorkingSetChunks();
  std::ranges::copy(manifest->ChunksOf(manifest->layers.size() - 1), std::back_inserter(chunks));
  for (const store::Span& span : PlanSpans(*manifest, chunks)) {
    Require(span.pack < manifest->summary.packs.size() && span.extent.size <= store::kMaxSpanSize);
  }
  return 1;
}

}  // namespace kvmcore::fuzz
