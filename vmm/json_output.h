// What `--json` prints.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace vmm {

// File names need not be UTF-8.
inline void PrintJson(const nlohmann::ordered_json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

}  // namespace vmm
