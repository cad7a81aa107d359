#include "transcript.h"

#include "base/text.h"

namespace paceline::selftest {

std::map<std::string, Words> checks_by_grade(const std::string& output) {
  std::map<std::string, Words> checks;
  for (const std::string_view line : split(output, '\n')) {
    if (!line.starts_with("  ")) continue;
    const std::size_t name = line.rfind(' ', line.find('/')) + 1;
    checks[std::string(trim(line.substr(0, name)))].emplace_back(
        line.substr(name, line.find(' ', name) - name));
  }
  return checks;
}

testing::Ran run_only(const Words& only, const testing::TempDir& folder, const Environment& environment,
                      const fs::path& program) {
  Words command = {program, "selftest", "--out", "out"};
  for (const std::string& prefix : only) command.insert(command.end(), {"--only", prefix});
  return testing::run(command, environment, folder.path());
}

}  // namespace paceline::selftest
