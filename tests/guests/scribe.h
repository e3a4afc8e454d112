// What the `scribe` guest and its tests agree on.
#pragma once

#include <cstdint>

namespace scribe {

inline constexpr uint64_t kWordsInASector = 512 / sizeof(uint64_t);

// A write's data begins with its seed, and each further word follows from the one before.
inline uint64_t NextWord(uint64_t word) { return word * 6364136223846793005 + 1; }

// A read is answered with this sum of its words.
inline uint64_t AddToSum(uint64_t sum, uint64_t word) { return (sum << 7 | sum >> 57) * 31 + word; }

}  // namespace scribe
