// The layers are read twice: first for what they leave, and then for the data of that.
#include "sandbox/images/squash.h"

#include <sys/socket.h>

#include "kvmcore/base/units.h"
#include "sandbox/images/tar_writer.h"
#include "sandbox/tool.h"

namespace kvmcore::sandbox {
namespace {

using Files = std::vector<const FileTree::File*>;

constexpr uint64_t kMaxImageData = 256_GiB;

uint64_t DataSizeOf(const FileTree::File& file) {
  const Libarchive& lib = Libarchive::Get();
  const bool is_regular =
      file.attributes && lib.archive_entry_filetype(file.attributes.get()) == AE_IFREG;
  return is_regular ? lib.archive_entry_size(file.attributes.get()) : 0;
}

// Moves the reader on to the file's entry. `position` is that of the next.
absl::Status Reach(const FileTree::File& file, EntryReader& reader, size_t& position) {
  std::optional<EntryReader::Entry> entry;
  for (; position <= file.position; ++position) {
    ASSIGN_OR_RETURN(entry, reader.Next());
  }
  if (entry && entry->path == file.path_in_layer) return absl::OkStatus();
  return FailedPrecondition("it was changed while it was being read");
}

absl::Status WriteFiles(std::span<const std::filesystem::path> layers, const Files& files,
                        TarWriter& writer, const Progress& progress) {
  Files with_data;
  uint64_t total = 0;
  for (const FileTree::File* file : files) {
    const uint64_t size = DataSizeOf(*file);
    if (size > kMaxImageData - total)
      return OutOfRange("an image holds at most {}", FormatSize(kMaxImageData));
    total += size;
    if (size != 0) with_data.push_back(file);
    if (size == 0) RETURN_IF_ERROR(writer.Write(*file, nullptr));
  }
  std::ranges::sort(with_data, {},
                    [](const auto* file) { return std::pair(file->layer, file->position); });

  uint64_t done = 0;
  for (auto next = with_data.begin(); next != with_data.end();) {
    const size_t layer = (*next)->layer;
    ASSIGN_OR_RETURN(const auto reader, EntryReader::Open(layers[layer]));
    for (size_t position = 0; next != with_data.end() && (*next)->layer == layer; ++next) {
      RETURN_IF_ERROR(Reach(**next, *reader, position));
      RETURN_IF_ERROR(writer.Write(**next, reader.get()));
      done += DataSizeOf(**next);
      if (progress) progress(done, total);
    }
  }
  return writer.Finish();
}

}  // namespace

absl::Status Squash(std::span<const std::filesystem::path> layers, bool have_whiteouts,
                    const std::filesystem::path& image, const Progress& progress) {
  RETURN_IF_ERROR(Libarchive::Get().library.status());
  FileTree tree;
  for (const std::filesystem::path& layer : layers) {
    ASSIGN_OR_RETURN(const auto reader, EntryReader::Open(layer));
    RETURN_IF_ERROR(tree.AddLayer(*reader, have_whiteouts));
  }

  const Files files = tree.Finish();
  // A tar file ends with zeros, and most file systems begin with them.
  if (!have_whiteouts && files.size() == 1) {
    return InvalidArgument("it holds no file; if it is a disk image, decompress it first");
  }

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return ErrnoError("cannot make a socket");
  TarWriter writer{Fd(ends[0])};
  Fd tools_end(ends[1]);
  // LZ4 is the quickest for the guest to read. Its overlay needs an exportable image for hard
  // links.
  ASSIGN_OR_RETURN(Tool tool,
                   Tool::Start({.command = {"tar2sqfs", "--quiet", "--no-skip", "--exportable",
                                            "--compressor", "lz4", image},
                                .package = "squashfs-tools-ng",
                                .input = tools_end.get()}));
  tools_end = Fd();

  absl::Status written = WriteFiles(layers, files, writer, progress);
  if (!written.ok() && !writer.has_lost_its_reader()) return written;
  RETURN_IF_ERROR(tool.Wait());
  return written;
}

}  // namespace kvmcore::sandbox
