// A snapshot's three kinds of file. Their checksums are made right, as an attacker's would be.
#include <zstd.h>

#include "cache/plan.h"
#include "fuzz/targets.h"
#include "machine/blueprint.h"
#include "machine/config_rules.h"
#include "machine/saved_state.h"
#include "snapshot/state_file.h"
#include "snapshot/working_set.h"
#include "support/files.h"
#include "support/must.h"

namespace kvmcore::fuzz {
namespace {

using snapshot::kChunkSize;

std::span<const std::byte> View(std::string_view text) { return std::as_bytes(std::span(text)); }

bool DecodeState(const std::string& bytes) {
  const absl::StatusOr<SavedState> state = Decode(bytes);
  if (!state.ok()) return false;
  Require(Decode(Encode(*state)).ok());
  Uart::Create({})->Restore(state->console).IgnoreError();
  MachineConfig saved;
  if (!ApplyShape(state->shape, state->former_bindings, saved).ok()) return false;
  const auto config = Complete(saved, absl::UnavailableError("no KVM"));
  if (config.ok()) Require(RamLayout(*config).size <= kMaxMemory);
  return true;
}

// Its data begins with a zstd frame of 8 KiB.
std::string MemoryFileFrom(Input& input, uint64_t size, uint8_t id, const std::string& parent) {
  snapshot::MemoryFooter footer = {.memory_size = size + input.Mostly(1),
                                   .is_raw = static_cast<uint32_t>(input.Mostly(2)),
                                   .parent_path_size = static_cast<uint32_t>(parent.size()),
                                   .parent = {static_cast<uint8_t>(input.Take(1) % 2)},
                                   .label = {.magic = snapshot::kMemoryMagic, .id = {id}}};
  std::string data(footer.is_raw ? size : kChunkSize, '\0');
  const std::string pages(8_KiB, 'x');
  const size_t packed =
      footer.is_raw ? 0 : ZSTD_compress(data.data(), data.size(), pages.data(), pages.size(), 1);

  std::vector<snapshot::Chunk> index(input.Take(1) % 4);
  for (snapshot::Chunk& chunk : index) {
    chunk.number = input.Mostly(4);
    chunk.held = input.Take(2);
    chunk.data = input.Take(2) & (chunk.held | input.Mostly(1));
    chunk.offset = input.Mostly(1);
    chunk.size = (input.Take(1) % 2 != 0 ? packed : std::popcount(chunk.data) * kFrameSize) +
                 input.Mostly(1);
    const bool has_shrunk = chunk.size != std::popcount(chunk.data) * kFrameSize;
    const snapshot::Codec codec =
        chunk.number == 3 ? snapshot::Codec::kLz4 : snapshot::Codec::kZstd;
    chunk.codec = has_shrunk ? codec : snapshot::Codec::kNone;
    const std::string_view stored = data;
    chunk.checksum = snapshot::Checksum(
        View(stored.substr(std::min(chunk.offset, stored.size()), chunk.size)), chunk.number);
    data += StringOf(chunk);
  }
  footer.chunk_count = index.size() + input.Mostly(1);
  footer.checksum = snapshot::Checksum(std::as_bytes(std::span(index)), parent, footer);
  return data + parent + StringOf(footer);
}

std::string WorkingSetFrom(Input& input) {
  const std::string runs = input.Bytes(input.Take(1) % 3 * sizeof(Extent));
  const uint32_t version = input.Take(1) % 2 + 1;
  const size_t run_size = version == 1 ? sizeof(Extent) : sizeof(snapshot::ListedRun);
  return StringOf(snapshot::Label{.magic = snapshot::kWorkingSetMagic, .version = version}) +
         StringOf<uint32_t>(runs.size() / run_size + input.Mostly(1)) +
         StringOf<uint32_t>(input.Mostly(1)) + StringOf(snapshot::Checksum(View(runs))) + runs +
         input.Bytes();
}

bool ReadMemory(const ScratchDirectory& files, Input& input) {
  const uint64_t size = input.Take(1) % 64 * kFrameSize;
  const uint64_t parents = input.Take(1);
  files.Write("parent", MemoryFileFrom(input, size, 1, parents & 2 ? "memory" : ""));
  const auto image = snapshot::MemoryImage::Open(
      files.Write("memory", MemoryFileFrom(input, size, 0, parents & 1 ? "parent" : "")), {});
  if (!image.ok()) return false;

  std::vector<std::byte> pages(std::min((*image)->size(), size));
  const bool read = (*image)->Read(0, pages).ok();
  if (parents & 4 && (*image)->size() == size && (*image)->Verify({}).ok()) Require(read);
  if (parents & 8) {
    files.Write("memory.working-set", WorkingSetFrom(input));
    for (const snapshot::ListedRun& run : snapshot::WorkingSet(**image, {}).SureRuns()) {
      Require(run.extent().end() <= (*image)->size());
    }
  }
  for (const cache::PlannedWindow& window : cache::PlanWindows(**image)) {
    Require(window.offset < (*image)->size());
  }
  return read;
}

}  // namespace

uint64_t FuzzSnapshot(Input input) {
  static const ScratchDirectory files(kMemoryDirectory);
  const uint64_t kind = input.Take(1) % 3;
  if (kind == 0) return DecodeState(input.Bytes()) ? 1 : 0;
  if (kind == 1) return ReadMemory(files, input) ? 1 : 0;
  return snapshot::ReadState(files.Write("state", input.Bytes())).ok() ? 1 : 0;
}

}  // namespace kvmcore::fuzz
