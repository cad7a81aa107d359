#include "doors/madengine/repository/dockerfiles.h"

#include <algorithm>
#include <cctype>

#include "agent/node/system_files.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {
namespace {

std::string text_of(const fs::path& path) { return normalize_text(read_file(path, kMaxDocumentBytes)); }

std::string host_os() {
  for (const auto& [program, name] :
       {std::pair{"apt", "UBUNTU"}, {"yum", "CENTOS"}, {"zypper", "SLES"}, {"tdnf", "AZURE"}}) {
    if (find_program(program, "/usr/bin:/bin")) return std::string("HOST_") + name;
  }
  return "HOST_UNKNOWN";
}

std::optional<Value> context_line(const fs::path& path) {
  constexpr std::size_t kFirstLines = 5;
  const std::string text = text_of(path);
  const std::vector<std::string_view> lines = split(text, '\n');
  for (std::size_t index = 0; index < std::min(lines.size(), kFirstLines); ++index) {
    std::string_view line = trim(lines[index]);
    if (!line.starts_with('#')) continue;
    line = trim(line.substr(1));
    constexpr std::string_view kWord = "CONTEXT";
    if (!line.starts_with(kWord) || !trim(line.substr(kWord.size())).starts_with('{')) continue;
    return parse_python_literal(line.substr(kWord.size()), path.string() + ":" + std::to_string(index + 1));
  }
  return std::nullopt;
}

/// Empty when the file fits.
std::string disagreement(const Value& header, const Value& context) {
  for (const auto& [key, value] : header.entries()) {
    if (context.find(key) == nullptr) continue;
    const std::string wanted = python_text(context[key]);
    const std::string own = python_text(value);
    if ((is_among(key, "gpu_vendor guest_os") ? uppercase(own) : own) != wanted)
      return join({"is for", key, own + ", not", wanted}, " ");
  }
  return "";
}

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  const std::string spaced = replaced(line, "\t", " ");
  for (const std::string_view word : split(spaced, ' ')) {
    if (!word.empty()) words.push_back(replaced(replaced(word, "\"", ""), "'", ""));
  }
  return words;
}

std::string with_arguments(std::string text, const Environment& arguments) {
  // Backwards, so that $BASE does not take the start of $BASE_DOCKER.
  for (auto argument = arguments.rbegin(); argument != arguments.rend(); ++argument) {
    text = replaced(text, "${" + argument->first + "}", argument->second);
    text = replaced(text, "$" + argument->first, argument->second);
  }
  return text;
}

std::string vendor_of(const std::string& file_name, const std::string& text) {
  const auto mentions = [](const std::string& where, std::string_view words) {
    return std::ranges::any_of(split(words, ' '),
                               [&](std::string_view word) { return where.find(word) != std::string::npos; });
  };
  if (mentions(file_name, ".amd.")) return "AMD";
  if (mentions(file_name, ".nvidia.")) return "NVIDIA";
  const bool amd = mentions(text, "rocm 'amd'");
  return amd == mentions(text, "nvidia cuda") ? "" : amd ? "AMD" : "NVIDIA";
}

}  // namespace

std::vector<std::string> matching_dockerfiles(const Value& card, const Value& context, Warnings& warnings) {
  const fs::path prefix = card["dockerfile"].text();
  if (prefix.empty()) throw InputError("the card has no dockerfile");
  const std::string test = fs::is_regular_file("ctx_test") ? std::string(trim(text_of("ctx_test"))) : "None";
  const Value whole = merged(
      Value::map({{"gpu_vendor", "AMD"}, {"guest_os", "UBUNTU"}, {"host_os", host_os()}, {"ctx_test", test}}),
      context);
  std::vector<std::string> matching;
  std::vector<std::string> reasons;
  Warnings unmarked;
  for (const fs::path& entry : agent::folder_entries(prefix.has_parent_path() ? prefix.parent_path() : ".")) {
    const std::string name = entry.filename();
    if (!name.starts_with(prefix.filename().string() + ".") || name.ends_with(".dockerignore") ||
        !fs::is_regular_file(entry)) {
      continue;
    }
    const std::string path = prefix.parent_path() / name;
    const auto header = context_line(path);
    const std::string reason =
        header ? disagreement(*header, whole) : "has no \"# CONTEXT {...}\" in its first five lines";
    if (reason.empty()) matching.push_back(path);
    reasons.push_back(join({path, reason}, " "));
    if (!header) unmarked.push_back(reasons.back() + ", so it is not built");
  }
  if (reasons.empty() && fs::is_regular_file(prefix)) return {prefix};
  if (reasons.empty()) throw InputError("no Dockerfile matches " + prefix.string() + ".*");
  if (matching.empty()) throw InputError("no Dockerfile matches the context: " + join(reasons, "; "));
  warnings.insert(warnings.end(), unmarked.begin(), unmarked.end());
  return matching;
}

DockerfileFacts read_dockerfile(const fs::path& path, const Environment& build_arguments) {
  const std::string text = text_of(path);
  DockerfileFacts facts{.gpu_vendor = vendor_of(lowercase(path.filename().string()), lowercase(text)),
                        .uses_tools_context = text.find("from=tools") != std::string::npos};
  Environment values = build_arguments;
  for (const std::string_view line : split(text, '\n')) {
    std::vector<std::string> words = words_of(line);
    std::erase_if(words, [](const std::string& word) { return word.starts_with("--"); });
    if (words.size() < 2) continue;
    const std::string instruction = uppercase(words[0]);
    const std::size_t equals = words[1].find('=');
    if (instruction == "FROM") facts.bases.push_back(with_arguments(words[1], values));
    if (is_among(instruction, "ARG ENV") && equals != std::string::npos)
      values.emplace(words[1].substr(0, equals), with_arguments(words[1].substr(equals + 1), values));
  }
  facts.base_docker = values["BASE_DOCKER"];
  const std::string& architecture = values["MAD_SYSTEM_GPU_ARCHITECTURE"];
  if (!architecture.starts_with('$')) facts.gpu_architecture = architecture;
  return facts;
}

std::string dockerfile_stem(const std::string& path) {
  return replaced(fs::path(path).filename().string(), ".Dockerfile", "");
}

std::string as_image_name(const std::string& text) {
  std::string name = lowercase(text);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return name;
}

std::string build_folder(const Value& card) {
  const bool is_primus = card["dockerfile"].text().find("primus") != std::string::npos;
  return first_of({card["dockercontext"], is_primus ? "." : "./docker"}).text();
}

}  // namespace paceline::madengine
