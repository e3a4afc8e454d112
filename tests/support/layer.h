// A tar file, written entry by entry, so that it can hold what no program would put there.
#pragma once

#include <numeric>
#include <string>

#include <fmt/core.h>

#include "base/bits.h"

namespace kvmcore {

struct TarEntry {
  enum Type : char {
    kFile = '0',
    kHardLink = '1',
    kLink = '2',
    kDevice = '3',
    kDirectory = '5',
    kExtension = 'x'
  };

  std::string path;
  Type type = kFile;
  std::string text = {};  // A file's data, or what a link points to.
  uint32_t mode = type == kDirectory ? 0755 : 0644;
  uint32_t owner = 0;
  uint32_t group = 0;
  std::pair<std::string, std::string> attribute = {};
};

// POSIX.1-2008, pax: a record begins with its own length.
inline std::string PaxRecord(const std::string& key, const std::string& value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t size = rest.size();
  while (std::to_string(size).size() + rest.size() != size) ++size;
  return std::to_string(size) + rest;
}

inline std::string UstarBlocks(const TarEntry& entry) {
  constexpr size_t kBlock = 512;
  constexpr size_t kLongestName = 100;
  const bool has_data = entry.type == TarEntry::kFile || entry.type == TarEntry::kExtension;
  const std::string data = has_data ? entry.text : "";
  std::string blocks(kBlock, '\0');
  const auto put = [&](size_t offset, const std::string& text) {
    text.copy(&blocks[offset], kLongestName);
  };
  put(0, entry.path);
  put(100, fmt::format("{:07o} {:07o} {:07o} {:011o} {:011o} {:8}{}", entry.mode, entry.owner,
                       entry.group, data.size(), 1'000'000, "", static_cast<char>(entry.type)));
  if (!has_data) put(157, entry.text);
  put(257, "ustar");
  put(263, "00");
  const auto add = [](int sum, unsigned char byte) { return sum + byte; };
  put(148, fmt::format("{:07o}", std::accumulate(blocks.begin(), blocks.end(), 0, add)));
  blocks += data;
  blocks.resize(AlignUp(blocks.size(), kBlock));
  return blocks;
}

inline std::string TarOf(const std::vector<TarEntry>& entries) {
  std::string tar;
  for (const TarEntry& entry : entries) {
    std::string records;
    if (entry.path.size() > 100) records += PaxRecord("path", entry.path);
    const auto& [name, value] = entry.attribute;
    if (!name.empty()) records += PaxRecord("SCHILY.xattr." + name, value);
    if (!records.empty())
      tar += UstarBlocks({.path = "extension", .type = TarEntry::kExtension, .text = records});
    tar += UstarBlocks(entry);
  }
  return tar + std::string(1024, '\0');
}

}  // namespace kvmcore
