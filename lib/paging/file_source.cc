#include "base/file.h"
#include "base/status.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {
namespace {

class FileSource final : public PageSource {
 public:
  explicit FileSource(InputFile file) : file_(std::move(file)) {}

  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    return file_.Read(offset, pages);
  }
  int fd() const override { return file_.fd(); }

 private:
  const InputFile file_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<PageSource>> OpenFileSource(const std::filesystem::path& path,
                                                           uint64_t size) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open("memory file", path));
  RETURN_IF_ERROR(file.CheckHolds(0, size));
  return std::make_shared<FileSource>(std::move(file));
}

}  // namespace kvmcore
