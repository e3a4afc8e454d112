#include "paging/source_io.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "base/bits.h"
#include "base/mapping.h"
#include "base/status.h"

namespace kvmcore {
namespace {

struct SourceCall final : IoJob {
  SourceCall(std::function<absl::Status()> work, SourceIo::Done then,
             std::span<std::byte> bytes = {})
      : call(std::move(work)), done(std::move(then)), pages{bytes.data(), bytes.size()} {}

  absl::Status Run() override { return call(); }
  void End(const absl::Status& result) override { done(result); }

  const std::function<absl::Status()> call;
  const SourceIo::Done done;
  const iovec pages;
};

}  // namespace

void SourceIo::Read(PageSource& source, uint64_t offset, std::span<std::byte> pages, Done done) {
  auto job = std::make_unique<SourceCall>([=, &source] { return source.Read(offset, pages); },
                                          std::move(done), pages);
  const Transfer transfer = {.direction = Direction::kRead,
                             .fd = source.fd(),
                             .offset = offset,
                             .buffers = {&job->pages, 1}};
  Start(std::move(job), transfer);
}

void SourceIo::Write(PageStore& store, uint64_t offset, std::span<std::byte> pages, Done done) {
  auto job = std::make_unique<SourceCall>([=, &store] { return store.Write(offset, pages); },
                                          std::move(done), pages);
  const Transfer transfer = {.direction = Direction::kWrite,
                             .fd = store.fd(),
                             .offset = offset,
                             .buffers = {&job->pages, 1}};
  Start(std::move(job), transfer);
}

void SourceIo::Compare(PageSource& source, uint64_t offset, std::span<const std::byte> pages,
                       Compared done) {
  const auto is_same = std::make_shared<std::vector<bool>>();
  const auto compare = [=, &source] {
    const uint64_t page_size = HostPageSize();
    ASSIGN_OR_RETURN(const Mapping theirs,
                     Mapping::Create(pages.size(), page_size, MAP_PRIVATE | MAP_ANONYMOUS));
    RETURN_IF_ERROR(source.Read(offset, {theirs.data(), theirs.size()}));
    for (uint64_t at = 0; at < pages.size(); at += page_size) {
      is_same->push_back(std::memcmp(&pages[at], theirs.data() + at, page_size) == 0);
    }
    return absl::OkStatus();
  };
  const auto report = [is_same, done = std::move(done)](const absl::Status& status) {
    done(status, *is_same);
  };
  Start(std::make_unique<SourceCall>(compare, report));
}

void SourceIo::Forget(PageStore& store, uint64_t offset, uint64_t size, Done done) {
  const auto forget = [=, &store] {
    store.Forget(offset, size);
    return absl::OkStatus();
  };
  Start(std::make_unique<SourceCall>(forget, std::move(done)));
}

}  // namespace kvmcore
