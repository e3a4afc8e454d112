// Brings chunks from a store, checks them and keeps them. Thread-safe.
#pragma once

#include "store/kept_chunks.h"
#include "store/patient_store.h"
#include "store/spans.h"

namespace kvmcore::store {

class Downloader {
 public:
  // The last two outlive this.
  Downloader(PatientStore store, const Manifest& manifest, KeptChunks& kept)
      : store_(std::move(store)), manifest_(manifest), kept_(kept) {}

  absl::Status FetchOne(ChunkRef ref, std::span<std::byte> stored) const;
  // It passes over a chunk that is damaged, and one that another process fetches meanwhile.
  absl::Status FetchSpan(const Span& span, const std::stop_token& stop) const;

 private:
  absl::Status Fetch(std::span<const ChunkRef> chunks) const;

  const PatientStore store_;
  const Manifest& manifest_;
  KeptChunks& kept_;
};

}  // namespace kvmcore::store
