// An object's bytes are a string, and a file's are a span. These see each as the other.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kvmcore::store {

inline std::span<const std::byte> SpanOf(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::span<std::byte> RoomIn(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

template <typename Item>
std::string_view TextOf(std::span<const Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

// As many as `text` holds whole.
template <typename Item>
std::vector<Item> ItemsIn(std::string_view text) {
  std::vector<Item> items(text.size() / sizeof(Item));
  text.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
  return items;
}

}  // namespace kvmcore::store
