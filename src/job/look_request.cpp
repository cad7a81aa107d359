#include "job/look_request.h"

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "job/node_record.h"

namespace paceline {
namespace {

constexpr std::string_view kLookVerb = "stacks";

std::string answer_name(int node) { return ".answer-of-node-" + std::to_string(node); }

}  // namespace

std::string look_request_line(const LookRequest& request) {
  return join({std::string(kLookVerb), std::to_string(request.number), number_text(request.seconds)}, " ") +
         "\n";
}

std::optional<LookRequest> look_request_in(std::string_view line) {
  const std::vector<std::string_view> words = split(trim(line), ' ');
  if (words.size() != 3 || words[0] != kLookVerb) return std::nullopt;
  return LookRequest{parse_integer(words[1]).value_or(0), parse_number(words[2]).value_or(0)};
}

bool LookAnswers::turn_to(const LookRequest& request) {
  if (number == request.number) return false;
  *this = {.number = request.number};
  return true;
}

void LookAnswers::collect(const fs::path& folder, int nodes) {
  // A network file system remembers that a name was missing, but lists a folder afresh.
  const std::vector<fs::path> listed = folder_entries(folder);
  for (int node = 0; node < nodes; ++node) {
    if (by_node.contains(node)) continue;
    if (std::ranges::binary_search(listed, folder / node_record_name(node))) {
      by_node[node] = {};
    } else if (std::ranges::binary_search(listed, folder / answer_name(node))) {
      if (auto look = take_answer(folder, node, number)) by_node[node] = std::move(*look);
    }
  }
  is_whole = std::ssize(by_node) == nodes;
}

void leave_answer(const fs::path& folder, int node, std::int64_t number, const Value& look) {
  write_file_atomically(folder / answer_name(node), to_json(Value::List{number, look}));
}

std::optional<Value> take_answer(const fs::path& folder, int node, std::int64_t number) {
  try {
    const Value answer = parse_json(read_file(folder / answer_name(node)), answer_name(node));
    if (answer[std::size_t{0}].integer() != number) return std::nullopt;
    withdraw_answer(folder, node);
    return answer[1];
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void withdraw_answer(const fs::path& folder, int node) {
  std::error_code ignored;
  fs::remove(folder / answer_name(node), ignored);
}

}  // namespace paceline
