#include "snapshot/state_file.h"

#include "base/bits.h"

namespace kvmcore::snapshot {
namespace {

struct StateHeader {
  Label label;
  uint64_t size = 0;
  uint64_t checksum = 0;  // Of the label, and of the `size` bytes that follow the header.
};

uint64_t ChecksumOf(const Label& label, const std::string& contents) {
  return Checksum(std::as_bytes(std::span(contents)), Checksum(BytesOf(label)));
}

// Each index ends in its footer, so they are read from the end of the file back to `start`.
absl::StatusOr<Catalogue> ReadCatalogue(const InputFile& file, uint64_t start) {
  Catalogue catalogue;
  uint64_t end = file.size();
  while (end != start) {
    if (end < start + sizeof(MemoryFooter) || catalogue.size() == kMaxChainFiles) {
      return DataLoss("{} is truncated or damaged", file.name());
    }
    ASSIGN_OR_RETURN(const auto index, MemoryIndex::Read(file, end));
    if (!index->footer.is_raw) return DataLoss("{} is damaged", file.name());
    catalogue.push_back(index);
    end -= index->encoded_size();
  }
  return catalogue;
}

}  // namespace

absl::StatusOr<State> ReadState(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("state file", path));
  return ReadState(file);
}

absl::StatusOr<State> ReadState(const InputFile& file) {
  StateHeader header;
  RETURN_IF_ERROR(file.Read(0, WritableBytesOf(header)));
  RETURN_IF_ERROR(CheckLabel(header.label, kStateMagic, file.name()));
  if (header.size > kMaxStateSize) {
    return DataLoss("{} is damaged, or is over {}", file.name(), FormatSize(kMaxStateSize));
  }
  State state = {.id = header.label.id,
                 .contents = std::string(header.size, '\0'),
                 .version = header.label.version};
  RETURN_IF_ERROR(file.Read(sizeof(header), std::as_writable_bytes(std::span(state.contents))));
  if (ChecksumOf(header.label, state.contents) != header.checksum) {
    return DataLoss("{} is damaged", file.name());
  }
  ASSIGN_OR_RETURN(state.catalogue, ReadCatalogue(file, sizeof(header) + header.size));
  return state;
}

absl::Status WriteState(const PartialFile& file, const State& state) {
  StateHeader header = {.label = {.magic = kStateMagic, .version = state.version, .id = state.id},
                        .size = state.contents.size()};
  header.checksum = ChecksumOf(header.label, state.contents);
  std::string bytes = StringOf(header) + state.contents;
  for (const std::shared_ptr<const MemoryIndex>& index : state.catalogue) bytes += index->Encode();
  return file.Write(0, std::as_bytes(std::span(bytes)));
}

std::optional<Label> ReadLabel(const std::filesystem::path& path, const Magic& magic) {
  const absl::StatusOr<InputFile> file = InputFile::Open("file", path);
  Label label;
  if (!file.ok() || !file->Read(0, WritableBytesOf(label)).ok() || label.magic != magic) {
    return std::nullopt;
  }
  return label;
}

}  // namespace kvmcore::snapshot
