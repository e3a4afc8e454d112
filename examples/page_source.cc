// A terabyte of guest memory whose pages are computed when they are first touched.
#include <kvmcore/paging/pager.h>

#include <algorithm>
#include <iostream>

namespace {

using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)

// Fills each page with the low byte of its number. A real one might ask a server.
class CountingSource : public kvmcore::PageSource {
 public:
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    for (std::byte& byte : pages) byte = static_cast<std::byte>(offset++ / 4_KiB);
    return absl::OkStatus();
  }
};

absl::Status Run() {
  kvmcore::GuestMemory memory;
  const auto pager =
      kvmcore::Pager::Create(memory, {.size = 1_TiB, .source = std::make_shared<CountingSource>()});
  if (!pager.ok()) return pager.status();
  const auto slot = memory.Create(kvmcore::GuestAddress(0), (*pager)->host());
  if (!slot.ok()) return slot.status();

  const auto byte = memory.View().Load<uint8_t>(AddressOf(kvmcore::Gfn(1'000'000)));
  if (!byte.ok()) return byte.status();
  std::cout << "page 1000000 holds " << int{*byte} << "; "
            << (*pager)->stats().resident_bytes / 4_KiB << " of " << 1_TiB / 4_KiB
            << " pages is resident\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
