#include "logs/signatures.h"

#include <fmt/format.h>

#include "base/documents/yaml.h"
#include "base/unicode.h"
#include "logs/scan/numbers.h"
#include "logs/scan/prefixes.h"

namespace paceline::logs {
namespace {

constexpr std::string_view kBuiltIn =
#include "data/signatures.yaml.inc"
    ;

/// Lines that give Python's and torchrun's output its structure. Their tags lie above all patterns'.
enum Marker : std::size_t { kTraceback = 1'000'000, kIgnored, kHandled, kRootCause };

/// Dozens of ranks may print their frames between a traceback's first line and its last.
constexpr std::int64_t kLongestTraceback = 2000;
constexpr std::int64_t kLongestIgnoredTraceback = 100;
constexpr std::int64_t kRootCauseLines = 8;

void apply_groups(const Pattern::Match& match, Origin& origin) {
  for (const auto& [name, text] : match.groups) {
    if (name == "rank") origin.rank = as_index<int>(finite_number(text));
    if (name == "task") origin.task = as_index<int>(finite_number(text));
    if (name == "host") origin.host = shortened(printable(text), 100);
  }
}

/// A SignatureReader finds the lines that show a cause of failure.
class SignatureReader : public PatternReader {
 public:
  explicit SignatureReader(ScanContext& scan) : PatternReader(scan) {
    for (const Signature& signature : scan.options().settings.signatures) add(users_.emplace_back(signature));
    for (const SignaturePatterns& built_in : built_in_signatures()) add(built_in);
  }

  std::vector<CueText> cues() const override {
    std::vector<CueText> cues = PatternReader::cues();
    cues.insert(cues.end(), {{"Traceback (most recent call last)", kTraceback},
                             {"Exception ignored ", kIgnored},
                             {"--- Logging error ---", kIgnored},
                             {"During handling of the above exception", kHandled},
                             {"Root Cause (first observed failure)", kRootCause}});
    return cues;
  }

  void read(const Line& line, std::span<const Cue> cues) override {
    if (line.number <= file_.root_cause_until) read_root_cause(line.text);
    for (const Cue& cue : cues) {
      if (cue.tag == kTraceback) file_.traceback_until = line.number + kLongestTraceback;
      if (cue.tag == kIgnored) file_.ignored_until = line.number + kLongestIgnoredTraceback;
      if (cue.tag == kHandled) scan_.causes().note_handled(line.number);
      if (cue.tag == kRootCause) file_.root_cause_until = line.number + kRootCauseLines;
    }
    wants_every_line_ = needs_every_line() || line.number < file_.root_cause_until;
    if (!scan_.causes().settled()) match(line, cues);
  }

  void end_file() override { file_ = {}; }

  void finish(LogReport& report) override {
    report.failure = scan_.causes().failure();
    if (const std::optional<Failure>& survived = scan_.causes().survived()) {
      scan_.remark("survived", fmt::format("The job went on after an error at line {} of {}: {}",
                                           survived->line, printable(survived->file), survived->evidence));
    }
  }

 private:
  struct InFile {
    std::int64_t traceback_until = 0;
    std::int64_t ignored_until = 0;
    std::int64_t root_cause_until = 0;
    Origin root_cause;
  };

  void add(const SignaturePatterns& signature) {
    signatures_.push_back(&signature);
    add_pattern(signature.pattern);
  }

  void match(Line line, std::span<const Cue> cues) {
    line.text = matchable(line.text, storage_);
    for (const std::size_t index : candidates(cues)) {
      const auto& [signature, pattern, unless] = *signatures_[index];
      const std::optional<Pattern::Match> found = pattern.find(line.text);
      if (!found || (unless && unless->is_in(line.text))) continue;
      if (signature.role == SignatureRole::kHarmless) return;
      if (signature.role == SignatureRole::kException &&
          !is_raised(line, found->begin, index < users_.size()))
        continue;
      Evidence evidence = scan_.evidence(signature.cause, signature.role, line, found->begin);
      apply_groups(*found, evidence.failure.origin);
      scan_.causes().add(std::move(evidence));
      return;
    }
  }

  /// Healthy logs quote exceptions in warnings, so one counts only at the end of a traceback or at the start
  /// of a message.
  bool is_raised(const Line& line, std::size_t position, bool users_own) {
    if (line.number <= std::exchange(file_.ignored_until, 0)) return false;
    const bool in_traceback = line.number <= std::exchange(file_.traceback_until, 0);
    return users_own || in_traceback ||
           position + split_prefixes(line.text).message.size() <= line.text.size();
  }

  void read_root_cause(std::string_view text) {
    if (const std::optional<std::string_view> host = text_after(text, "host")) {
      file_.root_cause.host = shortened(printable(host->substr(0, host->find(' '))), 100);
    }
    if (text.find("(local_rank:") == std::string_view::npos) return;
    file_.root_cause.rank = as_index<int>(number_after(text, "rank"));
    scan_.causes().note_first_failed(file_.root_cause);
    file_.root_cause_until = 0;
  }

  std::deque<SignaturePatterns> users_;
  std::vector<const SignaturePatterns*> signatures_;
  InFile file_;
};

}  // namespace

SignaturePatterns::SignaturePatterns(Signature from)
    : signature(std::move(from)), pattern(signature.pattern) {
  if (!signature.unless.empty()) unless.emplace(signature.unless);
}

const std::deque<SignaturePatterns>& built_in_signatures() {
  static const std::deque<SignaturePatterns> signatures = [] {
    const std::string name = "data/signatures.yaml";
    const Value document = parse_yaml(kBuiltIn, name);
    std::deque<SignaturePatterns> all;
    for (const Field& item : Field(document, name).at("signatures").items())
      all.emplace_back(read_signature(item));
    return all;
  }();
  return signatures;
}

std::unique_ptr<LineReader> signature_reader(ScanContext& scan) {
  return std::make_unique<SignatureReader>(scan);
}

}  // namespace paceline::logs
