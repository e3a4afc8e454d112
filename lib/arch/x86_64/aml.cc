#include "arch/x86_64/aml.h"

#include <numeric>

namespace kvmcore::aml {
namespace {

// A PkgLength counts its own bytes. The first says how many follow, and holds the low bits.
Term WithLength(const Term& body) {
  if (body.size() + 1 < 0x40) return LittleEndian(body.size() + 1, 1) + body;
  size_t extra = 1;
  while ((body.size() + 1 + extra) >> (4 + 8 * extra) != 0) ++extra;
  const size_t length = body.size() + 1 + extra;
  return LittleEndian(extra << 6 | (length & 0xf), 1) + LittleEndian(length >> 4, extra) + body;
}

// An address space descriptor whose numbers have `width` bytes.
Term Window(char tag, char type, char type_flags, size_t width, uint32_t base, uint32_t size) {
  constexpr char kProducedAndFixed = 0b1100;
  Term body = {type, kProducedAndFixed, type_flags};
  // Granularity, minimum, maximum, translation and length.
  for (const uint32_t field : {0U, base, base + size - 1, 0U, size})
    body += LittleEndian(field, width);
  return tag + LittleEndian(body.size(), 2) + body;
}

constexpr char kReadWrite = 1;

}  // namespace

Term LittleEndian(uint64_t value, size_t size) {
  Term bytes;
  for (; bytes.size() < size; value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

char Checksum(std::string_view table) {
  return static_cast<char>(-std::accumulate(table.begin(), table.end(), 0));
}

Term Integer(uint32_t value) {
  return value <= 0xff ? '\x0a' + LittleEndian(value, 1) : '\x0c' + LittleEndian(value, 4);
}

Term String(std::string_view text) { return '\x0d' + Term(text) + '\0'; }

Term Package(std::initializer_list<Term> elements) {
  Term body = LittleEndian(elements.size(), 1);
  for (const Term& element : elements) body += element;
  return '\x12' + WithLength(body);
}

Term Name(std::string_view name, const Term& value) { return '\x08' + Term(name) + value; }

Term Scope(std::string_view name, const Term& body) {
  return '\x10' + WithLength(Term(name) + body);
}

Term Device(std::string_view name, const Term& body) {
  return Term{'\x5b', '\x82'} + WithLength(Term(name) + body);
}

Term Method(std::string_view name, uint8_t arguments, const Term& body) {
  return '\x14' + WithLength(Term(name) + LittleEndian(arguments, 1) + body);
}

Term Notify(std::string_view name, uint8_t value) { return '\x86' + Term(name) + Integer(value); }

Term ResourceTemplate(const Term& descriptors) {
  const Term bytes = descriptors + Term{'\x79', '\0'};  // The end tag, with no checksum.
  return '\x11' + WithLength(Integer(bytes.size()) + bytes);
}

Term IoPorts(uint16_t base, uint8_t count) {
  constexpr char kDecode16 = 1;
  constexpr char kAlignment = 1;
  return Term{'\x47', kDecode16} + LittleEndian(base, 2) + LittleEndian(base, 2) + kAlignment +
         LittleEndian(count, 1);
}

Term EdgeInterrupt(uint32_t gsi) {
  constexpr char kConsumerEdgeActiveHigh = 0b11;
  constexpr char kCount = 1;
  return '\x89' + LittleEndian(6, 2) + kConsumerEdgeActiveHigh + kCount + LittleEndian(gsi, 4);
}

Term Memory(uint32_t base, uint32_t size) {
  return '\x86' + LittleEndian(9, 2) + kReadWrite + LittleEndian(base, 4) + LittleEndian(size, 4);
}

Term BusWindow(uint16_t first, uint16_t count) { return Window('\x88', 2, 0, 2, first, count); }

Term MemoryWindow(uint32_t base, uint32_t size) {
  return Window('\x87', 0, kReadWrite, 4, base, size);
}

}  // namespace kvmcore::aml
