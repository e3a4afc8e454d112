#include "store/stand_ins.h"

#include "base/status.h"
#include "machine/handover.h"
#include "snapshot/chunk_supplier.h"
#include "store/chunk_file.h"

namespace kvmcore::store {
namespace {

class LayerSupplier final : public snapshot::ChunkSupplier {
 public:
  LayerSupplier(uint32_t layer, Fd chunks, std::shared_ptr<ChunkSource> source)
      : layer_(layer), chunks_(std::move(chunks)), source_(std::move(source)) {}

  absl::Status Read(const snapshot::Chunk& chunk, std::span<std::byte> stored) override {
    if (stored.empty() || chunks_.Read(chunk.offset, stored)) return absl::OkStatus();
    return source_->Read(layer_, chunk.number, stored);
  }

  void Advise(std::span<const snapshot::Chunk> chunks) override {
    const auto lacking = std::ranges::find_if(chunks, [this](const snapshot::Chunk& chunk) {
      return chunk.size != 0 && !chunks_.SeemsToHave({chunk.offset, chunk.size});
    });
    if (lacking != chunks.end()) source_->Advise(layer_, lacking->number, chunks.back().number);
  }

 private:
  const uint32_t layer_;
  const ChunkFile chunks_;
  const std::shared_ptr<ChunkSource> source_;
};

}  // namespace

absl::StatusOr<Snapshot> StandIns::Open(const std::shared_ptr<ChunkSource>& source) && {
  Handover handover;
  handover.state = std::move(state);
  for (uint32_t layer = 0; layer < layers.size(); ++layer) {
    Files& files = layers[layer];
    const bool begins_an_image = layer == 0 || files.image != layers[layer - 1].image;
    if (begins_an_image) handover.images.emplace_back();
    handover.images.back().push_back(
        {.fd = std::move(files.index),
         .path = files.path,
         .supplier = std::make_shared<LayerSupplier>(layer, std::move(files.chunks), source)});
  }
  return std::move(handover).Open();
}

}  // namespace kvmcore::store
