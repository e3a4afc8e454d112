// libFuzzer's way in, to the target that FUZZ_TARGET names.
#include <cstdlib>

#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kvmcore::fuzz;  // NOLINT(google-build-using-namespace)
  static const char* const name = std::getenv("FUZZ_TARGET");
  static const auto* target =
      std::ranges::find(kTargets, std::string_view(name ? name : ""), &Target::name);
  if (target == kTargets.end()) throw std::invalid_argument("FUZZ_TARGET names no target");
  target->run(Input({data, size}));
  return 0;
}
