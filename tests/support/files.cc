#include "support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/must.h"

namespace kvmcore {

std::string ReadFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

uint64_t ProcessBytes(int pid, const std::string& field) {
  const std::string status = ReadFile("/proc/" + std::to_string(pid) + "/status");
  const size_t at = status.find(field + ":");
  return at == std::string::npos ? 0 : std::stoull(status.substr(at + field.size() + 1)) * 1024;
}

ScratchDirectory::ScratchDirectory(const std::filesystem::path& parent) {
  std::string name = parent / "kvmcore-XXXXXX";
  MustSucceed(mkdtemp(name.data()) ? 0 : -1, "mkdtemp");
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchDirectory::Write(const std::string& name, std::string_view content) const {
  std::ofstream file(path_ / name, std::ios::binary);
  if (!(file << content << std::flush)) throw std::runtime_error("cannot write " + name);
  return path_ / name;
}

}  // namespace kvmcore
