#include "boot/cmdline.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

namespace kvmcore {

std::vector<std::string_view> KernelParameters(std::string_view cmdline) {
  std::vector<std::string_view> words;
  size_t start = 0;
  bool quoted = false;
  for (size_t end = 0; end <= cmdline.size(); ++end) {
    if (end < cmdline.size()) {
      if (cmdline[end] == '"') quoted = !quoted;
      if (quoted || !absl::ascii_isspace(cmdline[end])) continue;
    }
    const std::string_view word = cmdline.substr(start, end - start);
    if (word == "--") break;
    if (!word.empty()) words.push_back(word);
    start = end + 1;
  }
  return words;
}

std::string WithKernelParameters(std::string_view cmdline, std::string_view parameters) {
  const std::vector<std::string_view> words = KernelParameters(cmdline);
  if (words.empty()) return fmt::format("{} {}", parameters, cmdline);
  const size_t end = words.back().end() - cmdline.begin();
  return fmt::format("{} {}{}", cmdline.substr(0, end), parameters, cmdline.substr(end));
}

std::string WithoutKernelParameter(std::string_view cmdline, std::string_view parameter) {
  std::string kept;
  const char* rest = cmdline.begin();
  for (const std::string_view word : KernelParameters(cmdline)) {
    if (word != parameter) continue;
    kept.append(rest, word.begin());
    rest = word.end();
  }
  return kept.append(rest, cmdline.end());
}

}  // namespace kvmcore
