// Turns the objects that flatc generates into bytes, and untrusted bytes back into them.
#pragma once

#include <flatbuffers/minireflect.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/status.h"

namespace kvmcore {

template <typename Object>
std::string Pack(const Object& object) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Object::TableType::Pack(builder, &object));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

// A buffer can refer to one string or list any number of times, and unpacking would copy it for
// each. This throws once they add up to more than the buffer could hold without that trick.
class RepetitionGuard final : public flatbuffers::IterationVisitor {
 public:
  explicit RepetitionGuard(size_t buffer_size) : room_(buffer_size) {}

  void String(const flatbuffers::String* text) override { Take(text->size()); }
  void Element(size_t, flatbuffers::ElementaryType, const flatbuffers::TypeTable*,
               const uint8_t*) override {
    Take(1);
  }

 private:
  void Take(size_t bytes) {
    if (bytes > room_) throw std::length_error("it holds more than it has room for");
    room_ -= bytes;
  }

  size_t room_;
};

template <typename Object>
absl::StatusOr<Object> Unpack(const std::string& bytes) try {
  using Table = Object::TableType;
  constexpr uint32_t kMaxDepth = 8;
  constexpr size_t kSmallestTable = 8;  // A reference to it, and its own header.
  const size_t max_tables = std::min<size_t>(bytes.size() / kSmallestTable, 500'000);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  flatbuffers::Verifier verifier(data, bytes.size(), kMaxDepth, max_tables);
  if (!verifier.VerifyBuffer<Table>(nullptr)) return DataLoss("it does not fit its schema");

  RepetitionGuard guard(bytes.size());
  flatbuffers::IterateFlatBuffer(data, Table::MiniReflectTypeTable(), &guard);

  Object object;
  flatbuffers::GetRoot<Table>(data)->UnPackTo(&object);
  return object;
} catch (const std::length_error& error) {
  return DataLoss("{}", error.what());
}

}  // namespace kvmcore
