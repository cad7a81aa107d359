#include "selftest/selftest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::selftest {
namespace {

constexpr const char* kTranscript = "selftest.txt";
constexpr std::size_t kLongestText = 600;

/// By `Grade`.
constexpr std::array kLabels = {"ok", "cannot tell", "skipped", "NOT RUN", "WRONG"};

/// Selftest runs the planned checks in turn, within their time limits.
class Selftest {
 public:
  Selftest(const Settings& settings, const std::function<void(const std::string&)>& print)
      : settings_(settings), print_(print) {}

  int run() {
    try {
      for (const PlannedCheck& planned : settings_.checks) record(planned, answer_to(planned));
    } catch (const Interrupted& interrupted) {
      programs_.stop_all();
      say("Stopped. The traces so far are in " + printable(settings_.folder.string()) + ".");
      return 128 + interrupted.signal;
    }
    return conclude();
  }

 private:
  void say(const std::string& line) {
    print_(line + "\n");
    write_all(transcript_.get(), line + "\n", kTranscript);
  }

  Workplace workplace(Platform platform, const std::string& name) {
    return {settings_.installation, programs_, machine_, platform, root_ / name_of(platform) / name};
  }

  std::string see(const fs::path& folder) const { return "; see " + (settings_.folder / folder).string(); }

  /// Runs `work` within `seconds`, and stops what it leaves. `late` makes the answer for when time runs out.
  std::optional<Answer> within(double seconds, const std::function<void()>& work, const Answer& late) {
    Answer out_of_time{Grade::kNotRun,
                       "the self-test's " + format_duration(settings_.total_seconds) + " were used up"};
    const double deadline = monotonic_seconds() + seconds;
    if (monotonic_seconds() >= end_) return out_of_time;
    programs_.set_deadline(std::min(deadline, end_));
    std::optional<Answer> trouble;
    try {
      work();
    } catch (const OutOfTime&) {
      trouble = deadline < end_ ? late : out_of_time;
    } catch (const std::runtime_error& error) {
      trouble = Answer{Grade::kNotRun, error.what()};
    }
    programs_.stop_all();
    return trouble;
  }

  std::optional<Answer> survey(Platform platform) {
    std::optional<std::string> lack;
    const double limit = settings_.check_seconds;
    auto trouble = within(
        limit, [&] { lack = machine_.lack(platform); },
        {Grade::kNotRun, "its libraries did not load within " + format_duration(limit) + see("machine")});
    if (lack) return Answer{Grade::kSkipped, *lack};
    return trouble;
  }

  std::optional<Answer> try_untraced(Platform platform) {
    const double limit = 2 * settings_.check_seconds;
    auto failure = within(limit, [&] { untraced_[platform] = run_untraced(workplace(platform, "untraced")); },
                          {Grade::kNotRun, "no end within " + format_duration(limit)});
    if (!failure) {
      say(fmt::format("{}: {}", name_of(platform), printable(machine_.describe(platform))));
    } else if (monotonic_seconds() < end_) {
      failure->text = "the job fails even untraced: " + shortened(failure->text, kLongestText / 2) +
                      see(name_of(platform) + "/untraced");
    }
    return failure;
  }

  Answer answer_to(const PlannedCheck& planned) {
    const Platform platform = planned.platform;
    const Check& check = *planned.check;
    if (!obstacles_.contains(platform)) obstacles_[platform] = survey(platform);
    if (obstacles_[platform]) return *obstacles_[platform];
    // A check that runs the platform's job means nothing unless that works untraced.
    if (!check.steps.empty()) {
      if (!untraced_failures_.contains(platform)) untraced_failures_[platform] = try_untraced(platform);
      if (untraced_failures_[platform]) return *untraced_failures_[platform];
    }

    const Untraced& untraced = untraced_[platform];
    // race runs once in each of three modes, and a job under hang_timeout may be run again. The built-in
    // checks visit each GPU in turn.
    const bool is_long = check.method == Method::kHangTimeout || check.method == Method::kRunWorkload;
    const int runs = check.method == Method::kRace ? 2 : is_long ? 3 : 1;
    const double limit = std::max(settings_.check_seconds, 4 * untraced.seconds) * runs;
    Answer answer{};
    const Workplace place = workplace(platform, check.name);
    const std::string expected = check.finding.empty() ? "an answer" : right_answer(check.finding);
    if (auto trouble = within(
            limit, [&] { answer = carry_out(check, place, untraced); },
            wrong(expected, "nothing within " + format_duration(limit))))
      answer = *trouble;
    answer.text = shortened(answer.text, kLongestText);
    if (answer.grade >= Grade::kNotRun && fs::exists(place.folder)) answer.text += see(planned.name());
    return answer;
  }

  void record(const PlannedCheck& planned, const Answer& answer) {
    const auto grade = static_cast<std::size_t>(answer.grade);
    ++counts_[grade];
    if (answer.grade <= Grade::kCannotTell || answer.grade == Grade::kWrong)
      used_gpu_ =
          used_gpu_ || answer.used_gpu || planned.platform == kNccl || planned.platform == kPytorchNccl;
    const bool repeats =
        answer.grade >= Grade::kSkipped && answer.text.size() > 60 && answer.text == last_text_;
    last_text_ = answer.text;
    say(fmt::format("  {:<12} {:<36} {}", kLabels[grade], planned.name(),
                    repeats ? "as above" : printable(answer.text)));
  }

  int conclude() {
    const auto [passed, cannot_tell, skipped, not_run, wrong_answers] = counts_;
    say(fmt::format("\n{} ok, {} cannot tell, {} wrong, {} not run, {} skipped, in {}.{}", passed,
                    cannot_tell, wrong_answers, not_run, skipped,
                    format_duration(monotonic_seconds() - start_),
                    used_gpu_ ? "" : " Nothing was checked on a GPU."));
    say("The traces and logs are in " + printable(settings_.folder.string()) + ".");
    if (wrong_answers > 0) return kExitBadNews;
    return not_run > 0 || passed + cannot_tell == 0 ? kExitCouldNotRun : kExitGood;
  }

  const Settings& settings_;
  const std::function<void(const std::string&)>& print_;
  double start_ = monotonic_seconds();
  double end_ = start_ + settings_.total_seconds;
  fs::path root_ = fs::absolute(settings_.folder);
  Descriptor transcript_ = open_to_write(root_ / kTranscript);
  Programs programs_;
  Machine machine_{settings_.installation, programs_, root_ / "machine"};
  /// What is learnt of a platform once. An obstacle is the answer of all its checks.
  std::map<Platform, std::optional<Answer>> obstacles_;
  std::map<Platform, std::optional<Answer>> untraced_failures_;
  std::map<Platform, Untraced> untraced_;
  std::array<int, kLabels.size()> counts_{};
  bool used_gpu_ = false;
  std::string last_text_;
};

}  // namespace

int run_selftest(const Settings& settings, const std::function<void(const std::string&)>& print) {
  isolate_environment();
  make_directories(settings.folder);
  return Selftest(settings, print).run();
}

}  // namespace paceline::selftest
