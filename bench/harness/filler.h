// What guests fill their memory with.
#pragma once

#include "support/files.h"
#include "support/process.h"

namespace kvmcore::bench {

// Machine code and data, which compress as a real guest's memory does.
inline std::string StartOfTheCompiler(size_t size) {
  std::string path = Execute({"g++", "-print-prog-name=cc1plus"}).out;
  path.pop_back();  // The newline.
  return ReadFile(path).substr(0, size);
}

}  // namespace kvmcore::bench
