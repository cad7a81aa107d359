#include "doors/cloudai/results/archive.h"

#include "base/documents/byte_source.h"
#include "base/errors.h"
#include "report/bundle/bundle.h"

namespace paceline::cloudai {
namespace {

/// A bundle is in GNU's tar format and gives its files no time. CloudAI's archive starts with its folder.
bool is_bundle(const fs::path& path) {
  constexpr std::size_t kTimeAt = 136;
  constexpr std::size_t kMagicAt = 257;
  std::string header;
  try {
    header = ByteSource(path).read_start(512);
    header.resize(512);
  } catch (const InputError&) {
    return false;
  }
  return header.substr(kTimeAt).starts_with("00000000000") && header.substr(kMagicAt).starts_with("ustar ");
}

}  // namespace

void write_archive(const Plan& plan) {
  const std::string path = plan.root.string() + ".tgz";
  const ScratchFolder scratch(plan.root.parent_path() / ".paceline-archive-");
  const fs::path fresh = scratch.path() / "new.tgz";
  report::write_bundle({.folder = plan.root, .ticket = plan.scenario->name, .output = fresh});
  if (fs::exists(path) && !is_bundle(path)) {
    std::string kept = path + ".orig";
    for (int number = 2; fs::exists(kept); ++number) kept = path + ".orig-" + std::to_string(number);
    fs::rename(path, kept);
  }
  fs::rename(fresh, path);
}

}  // namespace paceline::cloudai
