// Decides from the latest windows whether the next crosses sooner if it is compressed. Once
// compression has relieved the link, sending looks quick and some windows go as they are. So it
// settles on the mix that keeps both the link and the CPUs busy. Thread-compatible.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/window.h"

namespace kvmcore::migration {

class CompressionChoice {
 public:
  using Seconds = std::chrono::duration<double>;
  static constexpr uint64_t kSampleSize = 64_KiB;

  // That many threads compress at once.
  explicit CompressionChoice(size_t threads) : threads_(static_cast<double>(threads)) {}

  // While one thread sends, the others compress. So either the link or the threads set the pace.
  bool ShouldCompress() const {
    constexpr double kWorthwhile = 0.95;
    const double link_time = time_to_send_.value() * size_ratio_.value();
    const double thread_time = (time_to_compress_.value() + link_time) / threads_;
    return std::max(link_time, thread_time) < time_to_send_.value() * kWorthwhile;
  }
  // For a window that goes as it is. Other data may shrink more, and the last attempt may have been
  // slow by chance, so a little is tried again whenever that costs next to nothing.
  bool ShouldSample() {
    if (sending_since_a_sample_ < time_of_a_sample_ * kSendingForEachSample) return false;
    sending_since_a_sample_ = {};
    return true;
  }

  // Of a window, or of a sample that stands for one.
  void NoteCompressed(uint64_t bytes, uint64_t compressed_bytes, Seconds time) {
    const double scale = static_cast<double>(kWindowSize) / static_cast<double>(bytes);
    time_to_compress_.Add(time.count() * scale, kWindowSize);
    size_ratio_.Add(static_cast<double>(compressed_bytes) * scale, kWindowSize);
    time_of_a_sample_ = time * scale * kSampleSize / kWindowSize;
  }
  void NoteSent(uint64_t bytes, Seconds time) {
    time_to_send_.Add(time.count(), bytes);
    sending_since_a_sample_ += time;
  }

 private:
  static constexpr int kSendingForEachSample = 200;  // In time.

  // An average for each byte, over about the latest 8 MiB.
  class PerByte {
   public:
    double value() const { return bytes_ == 0 ? 0 : sum_ / bytes_; }
    void Add(double amount, uint64_t bytes) {
      const auto added = static_cast<double>(bytes);
      const double kept = kRemembered / (kRemembered + added);
      sum_ = sum_ * kept + amount;
      bytes_ = bytes_ * kept + added;
    }

   private:
    static constexpr double kRemembered = 8_MiB;
    double sum_ = 0;
    double bytes_ = 0;
  };

  const double threads_;
  PerByte time_to_send_;
  PerByte time_to_compress_;
  PerByte size_ratio_;
  Seconds time_of_a_sample_ = {};
  Seconds sending_since_a_sample_ = {};
};

}  // namespace kvmcore::migration
