#include "paging/source_io.h"

#include <utility>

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

void SourceIo::Forget(PageStore& store, uint64_t offset, uint64_t size, Done done) {
  const auto forget = [=, &store] {
    store.Forget(offset, size);
    return absl::OkStatus();
  };
  Start(std::make_unique<SourceCall>(forget, std::move(done)));
}

}  // namespace kvmcore
