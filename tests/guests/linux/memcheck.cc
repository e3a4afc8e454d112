// Runs in a Linux guest: fills the given number of MiB with data that differs in every word, and
// reads it all back.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const size_t count = std::strtoul(argv[1], nullptr, 10) * (1 << 20) / sizeof(uint64_t);
  const std::span words(static_cast<volatile uint64_t*>(std::malloc(count * sizeof(uint64_t))),
                        count);
  const auto expected = [](size_t i) { return (i + 1) * 0x9e3779b97f4a7c15; };
  for (size_t i = 0; i < count; ++i) words[i] = expected(i);
  size_t wrong = 0;
  for (size_t i = 0; i < count; ++i) wrong += words[i] != expected(i) ? 1 : 0;
  std::printf("checked %zu words, %zu wrong\n", count, wrong);
  return 0;
}
