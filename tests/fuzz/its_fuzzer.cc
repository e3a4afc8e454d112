#include "fuzz/its.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kvmcore::ItsFuzzer({data, size}).Run();
  return 0;
}
