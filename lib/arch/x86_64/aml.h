// The little of ACPI Machine Language that our DSDT uses (ACPI 6.5, sections 6.4 and 20.2). Each
// function returns encoded bytes, so terms join with `+`.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace kvmcore::aml {

using Term = std::string;

// The low `size` bytes of `value`, least significant first.
Term LittleEndian(uint64_t value, size_t size);

// The byte that makes a firmware table add up to zero.
char Checksum(std::string_view table);

Term Integer(uint32_t value);
Term String(std::string_view text);
Term Package(std::initializer_list<Term> elements);

// A `name` has exactly four characters.
Term Name(std::string_view name, const Term& value);
Term Scope(std::string_view name, const Term& body);
Term Device(std::string_view name, const Term& body);

Term Method(std::string_view name, uint8_t arguments, const Term& body);
Term Notify(std::string_view name, uint8_t value);

Term ResourceTemplate(const Term& descriptors);
Term IoPorts(uint16_t base, uint8_t count);
Term EdgeInterrupt(uint32_t gsi);
Term Memory(uint32_t base, uint32_t size);
// What a bridge passes on to the devices behind it.
Term BusWindow(uint16_t first, uint16_t count);
Term MemoryWindow(uint32_t base, uint32_t size);

}  // namespace kvmcore::aml
