#include "doors/madengine/repository/cards.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/repository/interpreters.h"
#include "doors/madengine/repository/secrets.h"

namespace paceline::madengine {
namespace {

constexpr const char* kCardsFile = "models.json";
constexpr const char* kPythonFile = "get_models_json.py";

std::vector<Value> checked_cards(const Value& list, const std::string& file) {
  for (const Field& card : Field(list, file).items()) check_card(card);
  return list.items();
}

Value placed_in(const std::string& folder, Value card) {
  card.set("name", folder + "/" + card["name"].text());
  for (const char* key : {"dockerfile", "scripts"}) {
    if (card.find(key) == nullptr) continue;
    std::string path = (fs::path("scripts") / folder / card[key].text()).lexically_normal();
    if (path.ends_with('/')) path.pop_back();
    card.set(key, path);
  }
  return card;
}

std::vector<fs::path> folders_with_cards() {
  std::vector<fs::path> folders;
  std::error_code error;
  const auto options =
      fs::directory_options::skip_permission_denied | fs::directory_options::follow_directory_symlink;
  for (fs::recursive_directory_iterator entry("scripts", options, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code unreadable;
    if (!entry->is_directory(unreadable)) continue;
    const fs::path& folder = entry->path();
    const bool is_hidden = folder.filename().string().starts_with('.');
    // A link further down may lead in a circle, or to a data set.
    if (is_hidden || (entry.depth() > 0 && entry->is_symlink())) entry.disable_recursion_pending();
    if (!is_hidden &&
        (fs::exists(folder / kCardsFile, unreadable) || fs::exists(folder / kPythonFile, unreadable)))
      folders.push_back(folder);
  }
  std::ranges::sort(folders);
  return folders;
}

bool has_tag(const Value& card, std::string_view tag) {
  return tag == "all" || std::ranges::count(listed(card["tags"]), tag) > 0;
}

/// "m:a=1:b" gives " --a 1 --b".
std::string arguments_in(const std::string& tag) {
  std::string text;
  const std::vector<std::string_view> parts = split(tag, ':');
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    std::string argument(trim(*part));
    if (const auto equals = argument.find('='); equals != std::string::npos) argument[equals] = ' ';
    if (!argument.empty()) text += " --" + argument;
  }
  return text;
}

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
  if (file_name.find(".amd.") != std::string::npos) return "AMD";
  if (file_name.find(".nvidia.") != std::string::npos) return "NVIDIA";
  const bool amd = contains_any(text, {"rocm", "'amd'"});
  return amd == contains_any(text, {"nvidia", "cuda"}) ? "" : amd ? "AMD" : "NVIDIA";
}

}  // namespace

CardIndex::CardIndex(const Warn& warn) {
  const bool has_root = fs::exists(kCardsFile);
  if (has_root) {
    for (Value& card : checked_cards(read_json_file(kCardsFile), kCardsFile))
      entries_.push_back({std::move(card)});
  }
  for (const fs::path& folder : folders_with_cards()) {
    try {
      add_folder(folder);
    } catch (const InputError& error) {
      // Further down lie other projects' checkouts, which may use the name for something else.
      if (folder.parent_path() == "scripts") throw;
      warn(std::string(error.what()) + "; this folder is left out");
    }
  }
  if (!has_root && entries_.empty())
    throw InputError("there is no models.json in " + fs::current_path().string() +
                     "; run this at the root of a MAD repository, or set MODEL_DIR");
}

void CardIndex::add_folder(const fs::path& folder) {
  const bool is_python = fs::exists(folder / kPythonFile);
  if (is_python && fs::exists(folder / kCardsFile))
    throw InputError(folder.string() + " has both models.json and get_models_json.py; keep one");
  const std::string name = folder.lexically_relative("scripts");
  const fs::path file = folder / (is_python ? kPythonFile : kCardsFile);
  for (const Value& card :
       checked_cards(is_python ? list_python_models(file, {}) : read_json_file(file), file))
    entries_.push_back({placed_in(name, card), name, is_python ? card : Value()});
}

std::vector<std::string> CardIndex::names() const {
  return mapped(entries_, [](const Entry& entry) { return entry.card["name"].text(); });
}

std::vector<const CardIndex::Entry*> CardIndex::matches(const std::string& tag) const {
  const std::string wanted = tag.substr(0, tag.find(':'));
  const std::size_t scope = wanted.rfind('/') + 1;
  std::vector<const Entry*> found;
  for (const Entry& entry : entries_) {
    const std::string name = entry.card["name"].text();
    const bool is_in_scope = scope > 0 && name.starts_with(wanted.substr(0, scope));
    if (name == wanted || name == entry.folder + "/" + wanted || has_tag(entry.card, wanted) ||
        (is_in_scope && has_tag(entry.card, wanted.substr(scope)))) {
      found.push_back(&entry);
    }
  }
  if (!found.empty()) return found;
  std::vector<std::string> known = names();
  for (const Entry& entry : entries_) extend(known, listed(entry.card["tags"]));
  throw UnknownTag("no model has the name or tag \"" + printable(wanted) + "\"" +
                   did_you_mean(wanted, known));
}

std::vector<Value> CardIndex::select(const std::vector<std::string>& tags) const {
  std::map<std::string, std::set<const Entry*>> to_complete;
  for (const std::string& tag : tags) {
    for (const Entry* entry : matches(tag)) {
      if (!entry->from_python.is_null()) to_complete[entry->folder].insert(entry);
    }
  }
  std::map<const Entry*, Value> completed;
  for (const auto& [folder, entries] : to_complete) {
    const fs::path file = fs::path("scripts") / folder / kPythonFile;
    const auto cards = checked_cards(list_python_models(file, mapped(entries, &Entry::from_python)), file);
    for (std::size_t index = 0; const Entry* entry : entries)
      completed[entry] = placed_in(folder, cards.at(index++));
  }

  std::vector<Value> cards;
  for (const std::string& tag : tags) {
    const std::string arguments = arguments_in(tag);
    for (const Entry* entry : matches(tag)) {
      Value card = completed.contains(entry) ? completed[entry] : entry->card;
      if (!arguments.empty()) card.set("args", card["args"].text() + arguments);
      cards.push_back(with_secrets_named(std::move(card)));
    }
  }
  return cards;
}

void check_card(const Field& card) {
  if (trim(card.at("name").text()).empty()) card.at("name").fail("the name is empty");
  for (const Field& entry : card.entries()) {
    const Value& value = entry.value();
    if (value.is_null()) continue;
    if (is_among(entry.key(),
                 "dockerfile scripts args url dockercontext cred multiple_results training_precision "
                 "additional_docker_run_options")) {
      entry.text();
    }
    if (is_among(entry.key(), "distributed slurm env_vars docker_build_arg")) entry.entries();
    if (is_among(entry.key(), "log_error_patterns log_error_benign_patterns")) entry.texts();
    if (is_among(entry.key(), "tags data skip_gpu_arch") && !value.is_string()) entry.texts();
    if (is_among(entry.key(), "n_gpus timeout") && value != "" && !whole_number(value))
      entry.fail("expected a whole number");
  }
}

std::string file_label(const Value& card) { return replaced(card["name"].text(), "/", "_"); }

void copy_model_dir() {
  const auto source = environment_variable("MODEL_DIR");
  if (!source) return;
  if (!fs::is_directory(*source)) throw InputError("MODEL_DIR: there is no folder " + *source);
  if (fs::equivalent(*source, ".")) return;
  for (const char* name : {"docker", "scripts", kCardsFile, "credential.json", "data.json"}) {
    const fs::path from = fs::path(*source) / name;
    if (fs::exists(from))
      fs::copy(from, name, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }
}

std::vector<std::string> matching_dockerfiles(const Value& card, const Value& context, const Warn& warn) {
  const fs::path prefix = card["dockerfile"].text();
  if (prefix.empty()) throw InputError("the card has no dockerfile");
  const std::string test = fs::is_regular_file("ctx_test") ? std::string(trim(text_of("ctx_test"))) : "None";
  const Value whole = merged(
      Value::map({{"gpu_vendor", "AMD"}, {"guest_os", "UBUNTU"}, {"host_os", host_os()}, {"ctx_test", test}}),
      context);
  std::vector<std::string> matching;
  std::vector<std::string> reasons;
  std::vector<std::string> unmarked;
  for (const fs::path& entry : folder_entries(prefix.has_parent_path() ? prefix.parent_path() : ".")) {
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
  std::ranges::for_each(unmarked, warn);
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
