// A reader's claim on data that writers replace. Not part of the API: views hold one by value.
#pragma once

#include <atomic>
#include <cstdint>

namespace kvmcore {

// While it lives, nothing that its holder could see in the domain is freed.
class ReadSection {
 public:
  ReadSection(const ReadSection&) = delete;
  ReadSection& operator=(const ReadSection&) = delete;
  ~ReadSection() { readers_.fetch_sub(1, std::memory_order_release); }

 private:
  friend class ReadDomain;
  explicit ReadSection(std::atomic<uint32_t>& readers) : readers_(readers) {
    readers_.fetch_add(1, std::memory_order_seq_cst);
  }

  std::atomic<uint32_t>& readers_;
};

}  // namespace kvmcore
