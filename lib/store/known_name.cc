// Its file has a `NameHeader`, the groups, and then the manifest.
#include "store/known_name.h"

#include <xxhash.h>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/bits.h"
#include "base/file.h"
#include "store/bytes.h"
#include "store/layout.h"

namespace kvmcore::store {
namespace {

struct NameHeader {
  uint32_t checksum;
  uint32_t groups_size;
};

std::string FileOfName(const PatientStore& store, const std::string& key) {
  const std::string place = store.location() + '\n' + key;
  const XXH128_hash_t hash = XXH3_128bits(place.data(), place.size());
  return fmt::format("{:016x}{:016x}.kvmcore-name", hash.high64, hash.low64);
}

NameHeader HeaderFor(const std::string& groups) {
  return {.checksum = static_cast<uint32_t>(snapshot::Checksum(SpanOf(groups))),
          .groups_size = static_cast<uint32_t>(groups.size())};
}

// Fewer if the file ends first, and none if it cannot be read.
std::string ReadUpTo(const Fd& file, uint64_t offset, uint64_t most) {
  const uint64_t end = std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0);
  std::string bytes(std::min(most, end - std::min(end, offset)), '\0');
  if (!ReadAll(file.get(), "it", offset, RoomIn(bytes)).ok()) bytes.clear();
  return bytes;
}

// Returns its bytes too.
absl::StatusOr<std::string> Download(const PatientStore& store, const std::string& key,
                                     Manifest& manifest) {
  const auto decode = [&](std::string_view bytes) {
    ASSIGN_OR_RETURN(manifest, Manifest::Decode(bytes));
    return absl::OkStatus();
  };
  return store.Get(key, 0, kMaxObjectSize, decode);
}

}  // namespace

std::string KnownName::ReadManifest(uint64_t most) const {
  return ReadUpTo(file_, manifest_start_, most);
}

std::optional<KnownName> KnownName::Recall(const DiskCache& cache, const PatientStore& store,
                                           const std::string& key) {
  KnownName known(key);
  known.file_ = cache.Hold(FileOfName(store, key), /*create=*/false).value_or(Fd());
  const std::string start = ReadUpTo(known.file_, 0, sizeof(NameHeader));
  if (start.size() != sizeof(NameHeader)) return std::nullopt;
  const std::string groups =
      ReadUpTo(known.file_, start.size(), ItemsIn<NameHeader>(start)[0].groups_size);
  if (StringOf(HeaderFor(groups)) != start) return std::nullopt;
  known.groups_ = absl::StrSplit(groups, absl::ByLength(DiskCache::kGroupDigits));

  known.manifest_start_ = start.size() + groups.size();
  known.header_ = known.ReadManifest(Manifest::kHeaderSize);
  const uint64_t outline_size = Manifest::OutlineEndIn(known.header_).value_or(0);
  absl::StatusOr<Manifest> outline = Manifest::DecodeOutline(known.ReadManifest(outline_size));
  if (!outline.ok() || outline->layers.size() != known.groups_.size()) return std::nullopt;
  known.outline_ = *std::move(outline);
  return known;
}

absl::StatusOr<KnownName> KnownName::Fetch(const DiskCache& cache, const PatientStore& store,
                                           const std::string& key, Manifest& whole) {
  RETURN_IF_ERROR(LoadDigests());
  ASSIGN_OR_RETURN(const std::string encoded, Download(store, key, whole));
  KnownName known(key);
  known.header_ = encoded.substr(0, Manifest::kHeaderSize);
  ASSIGN_OR_RETURN(known.outline_, Manifest::DecodeOutline(encoded));
  for (const Layer& layer : whole.layers) {
    known.groups_.push_back(Hex(layer.ComputeName()).substr(0, DiskCache::kGroupDigits));
  }

  const std::string groups = absl::StrJoin(known.groups_, "");
  const std::string file = FileOfName(store, key);
  RETURN_IF_ERROR(
      cache.Write(file, 0, StringOf(HeaderFor(groups)) + groups + encoded, /*replaces=*/true));
  known.file_ = cache.Hold(file, /*create=*/false).value_or(Fd());
  known.manifest_start_ = sizeof(NameHeader) + groups.size();
  return known;
}

void KnownName::Forget(const DiskCache& cache, const PatientStore& store, const std::string& key) {
  unlink((cache.path() / FileOfName(store, key)).c_str());
}

void KnownName::Favour(const DiskCache& cache, const PatientStore& store) const {
  cache.Favour(FileOfName(store, key_).substr(0, DiskCache::kGroupDigits));
}

// If a loss of power has spoilt the file, the store has the manifest too.
absl::StatusOr<Manifest> KnownName::ReadWhole(const PatientStore& store) const {
  const std::string kept = ReadManifest(kMaxObjectSize);
  absl::StatusOr<Manifest> manifest = Manifest::Decode(kept);
  if (manifest.ok() && kept.starts_with(header_)) return manifest;

  ASSIGN_OR_RETURN(const std::string encoded, Download(store, key_, manifest.emplace()));
  if (!encoded.starts_with(header_)) {
    return DataLoss("the store's cache has lost the manifest, and {} has been replaced",
                    Quote(key_));
  }
  return manifest;
}

bool KnownName::is_fresh() const {
  struct stat info{};
  if (fstat(file_.get(), &info) != 0) return false;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::abs(now - std::chrono::nanoseconds(ModificationTime(info))) < kFreshTime;
}

absl::StatusOr<bool> KnownName::Confirm(const PatientStore& store) const {
  ASSIGN_OR_RETURN(const std::string current, store.Get(key_, 0, Manifest::kHeaderSize));
  if (current == header_) futimens(file_.get(), nullptr);
  return current == header_;
}

}  // namespace kvmcore::store
