#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "job/node_record.h"
#include "job/workload_report.h"
#include "selftest/job/protocol.h"
#include "selftest/selftest.h"
#include "trace/live/live.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::selftest {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kTrial = "run/trials/baseline/1";
constexpr const char* kTrialTrace = "run/trials/baseline/1/trace";
/// The jobs are short, and with the usual rings their traces would take half a gigabyte.
constexpr const char* kRingSize = "256KiB";
/// How long a fault has been in place before "cannot tell" is taken for the last word, and before a wrong
/// answer is. On a busy machine the ranks take a while to come to rest.
constexpr double kSettlingSeconds = 4;
constexpr double kLastChanceSeconds = 12;
constexpr double kShortestHangTimeout = 3;
constexpr double kLongestHangTimeout = 30;

std::string how_it_ended(const Program& program) {
  const std::string words = program.last_words();
  return program.status->describe() + (words.empty() ? "" : ": " + words);
}

/// Session runs one job and Paceline's commands on it, in a check's folder. A wrong answer that ends the
/// check at once is thrown, here and in Attempt.
class Session {
 public:
  explicit Session(const Workplace& workplace) : place_(workplace), programs_(workplace.programs) {}

  Words paceline(Words arguments) const {
    arguments.insert(arguments.begin(), place_.installation.paceline);
    return arguments;
  }

  /// Starts `paceline run`, behind `wrapper` if there is one.
  void start(const Value& experiment, Words wrapper = {}) {
    make_directories(place_.folder);
    write_file_atomically(place_.folder / "experiment.yaml", to_yaml(experiment));
    extend(wrapper, paceline({"run", "experiment.yaml", "--out", "run"}));
    job_ = &programs_.start(wrapper, place_.folder / "run");
  }

  void finish() {
    programs_.wait_until([&] { return has_ended(); });
  }

  bool has_ended() const { return job_->status.has_value(); }

  using FileOfRank = std::function<std::string(int)>;

  bool has_files(const FileOfRank& name) const {
    for (int rank = 0; rank < kRanks; ++rank) {
      if (!fs::exists(place_.folder / name(rank))) return false;
    }
    return true;
  }

  /// Waits until each rank has made its file, or the job has ended.
  void await_files(const FileOfRank& name) {
    programs_.wait_until([&] { return has_files(name) || has_ended(); });
  }

  bool was_stopped_as_hung() const {
    return std::ranges::any_of(read_node_records(place_.folder / kTrial),
                               [](const NodeRecord& node) { return node.stopped == StopReason::kHang; });
  }

  /// Asks until the answer is right or has had its time.
  Answer settle(const std::function<Answer()>& ask) {
    for (const double start = monotonic_seconds();; programs_.pause(0.3)) {
      const bool was_over = has_ended();
      const double waited = monotonic_seconds() - start;
      Answer answer = ask();
      const double patience = answer.grade == Grade::kWrong ? kLastChanceSeconds : kSettlingSeconds;
      if (answer.grade == Grade::kPassed || was_over || waited > patience) return answer;
    }
  }

  /// The JSON that a subcommand prints. It exits with 1 for bad news, which is an answer too.
  Value ask(const Words& arguments) {
    const Program& program = programs_.run(paceline(arguments), place_.folder / arguments.front());
    if (program.status->shell_code() > kExitBadNews)
      throw wrong("an answer", "none: `paceline " + arguments.front() + "` " + how_it_ended(program));
    return parse_json(program.output(), program.stem.string() + ".out");
  }

  /// The cases of the run's result.
  Value::List cases() const {
    const fs::path file = place_.folder / "run/result.json";
    if (!fs::exists(file)) throw RunError("`paceline run` " + how_it_ended(*job_));
    return parse_json(read_file(file), file)["cases"].items();
  }

  /// The ranks' accounts, or nothing when the job failed.
  std::optional<std::vector<Value>> accounts() {
    finish();
    if (!job_->status->ok()) return std::nullopt;
    std::vector<Value> all;
    for (int rank = 0; rank < kRanks; ++rank) {
      const fs::path file = place_.folder / account_file(rank);
      all.push_back(parse_json(read_file(file), file));
    }
    return all;
  }

  std::string why_it_failed() const { return cause_in(cases().at(0)); }

  static std::string cause_in(const Value& result) {
    const Value& first = result["causes"][std::size_t{0}];
    return first.is_null() ? "no cause is given" : first["evidence"].text();
  }

 private:
  const Workplace& place_;
  Programs& programs_;
  const Program* job_ = nullptr;
};

/// Attempt carries out one check by its method.
class Attempt {
 public:
  Attempt(const Check& check, const Workplace& workplace, const Untraced& untraced)
      : check_(check), place_(workplace), untraced_(untraced), session_(workplace) {}

  Answer run() {
    switch (check_.method) {
      case Method::kDoctor:
        return judge_doctor(session_.ask({"doctor", "--offline", "--json"}), place_.machine.native_probe());
      case Method::kTraceHealthy:
        return trace_healthy();
      case Method::kCompareTimes:
        return compare_times();
      case Method::kReadTelemetry:
        return read_telemetry();
      case Method::kDiagnoseLive:
        return diagnose_live();
      case Method::kDiagnoseEnded:
        session_.start(traced_job());
        session_.finish();
        return judge(session_.ask({"diagnose", "--json", kTrial}));
      case Method::kDiagnoseDumps:
        session_.start(job());
        session_.await_files([](int rank) { return "dumps/rank_" + std::to_string(rank); });
        return judge(session_.ask({"diagnose", "--json", "dumps"}));
      case Method::kHangTimeout:
        return stop_by_hang_timeout();
      case Method::kRunWorkload:
        return run_workload();
      case Method::kRace:
        break;
    }
    return race();
  }

 private:
  bool may_not_tell() const { return (check_.may_not_tell & place_.platform) != 0; }
  Value job() const { return place_.machine.job_experiment(place_.platform, check_.steps); }
  Value traced_job() const { return job().set("trace", Value::map({{"ring_size", kRingSize}})); }
  Answer judge(const Value& diagnosis) const {
    return judge_findings(diagnosis, check_.finding, may_not_tell());
  }

  std::vector<Value> accounts_of_healthy_job() {
    if (auto accounts = session_.accounts()) return *accounts;
    throw wrong("the job to pass, as it does untraced", "a failure: " + session_.why_it_failed());
  }

  Answer export_timeline() {
    const Program& program = place_.programs.run(
        session_.paceline({"export", "trace", "-o", "trace.pftrace"}), place_.folder / "export");
    if (!program.status->ok()) return wrong("a timeline", "none: `paceline export` " + how_it_ended(program));
    const std::string said(trim(program.output()));
    if (said.find(fmt::format(": {} ranks, ", kRanks)) == std::string::npos ||
        said.find(", 0 spans") != std::string::npos)
      return wrong(fmt::format("a timeline of {} ranks", kRanks), said);
    return {Grade::kPassed, "exported"};
  }

  Answer trace_healthy() {
    Words tracer = session_.paceline({"trace", "--out", "trace", "--ring-size", kRingSize});
    extend(tracer, check_.trace_options);
    tracer.emplace_back("--");
    session_.start(job(), tracer);
    const std::vector<Value> accounts = accounts_of_healthy_job();
    const Value diagnosis = session_.ask({"diagnose", "--json", "trace"});
    Words texts;
    for (const Answer& part : {judge_results(untraced_.accounts, accounts), judge_counts(diagnosis, accounts),
                               judge(diagnosis), export_timeline()}) {
      if (part.grade != Grade::kPassed) return part;
      texts.push_back(part.text);
    }
    return {Grade::kPassed, join(texts, ", ")};
  }

  Answer compare_times() {
    session_.start(traced_job());
    const std::vector<Value> accounts = accounts_of_healthy_job();
    return judge_times(session_.ask({"diagnose", "--json", kTrial}), accounts, may_not_tell());
  }

  std::vector<Value> telemetry_samples() const {
    std::vector<Value> samples;
    for (const fs::path& file : trace::files_in(place_.folder / kTrialTrace)) {
      if (file.extension() != trace::telemetry::kFileExtension) continue;
      const std::string text = read_file(file);
      std::vector<std::string_view> lines = split(text, '\n');
      // The last piece is empty, or a line that is still being written.
      lines.pop_back();
      for (const std::string_view line : lines) samples.push_back(parse_json(line, file));
    }
    return samples;
  }

  std::string nvidia_smi_rows() {
    if (place_.platform != kNccl || !find_program("nvidia-smi")) return "";
    const Program& program = place_.programs.run(
        {"nvidia-smi", "--query-gpu=index,memory.used,temperature.gpu", "--format=csv,noheader,nounits"},
        place_.folder / "nvidia-smi");
    return program.status->ok() ? program.output() : "";
  }

  Answer read_telemetry() {
    session_.start(traced_job());
    session_.await_files(arrival_file);
    return session_.settle([&] {
      const std::string rows = nvidia_smi_rows();
      return judge_telemetry(telemetry_samples(), place_.platform == kNccl, rows);
    });
  }

  Answer diagnose_live() {
    session_.start(traced_job());
    session_.await_files(arrival_file);
    return session_.settle([&] {
      const Value diagnosis = session_.ask({"diagnose", "--json", "--hang-after", "1s", kTrial});
      Answer answer = judge(diagnosis);
      // A user would have acted on a finding against the innocent, so it gets no second chance.
      for (const Value& finding : diagnosis["findings"].items()) {
        if (std::ranges::any_of(finding["ranks"].items(),
                                [](const Value& rank) { return rank.integer() != kCulprit; }))
          throw Answer(answer);
      }
      return answer;
    });
  }

  /// Ranks also wait for each other while they start, which the untraced job's time should cover. But the
  /// machine may have grown busier since, and a job that was stopped before its fault says nothing of
  /// Paceline.
  Answer stop_by_hang_timeout() {
    double limit = std::ceil(std::clamp(1.5 * untraced_.seconds, kShortestHangTimeout, kLongestHangTimeout));
    std::string reruns;
    while (true) {
      session_.start(traced_job().set("hang_timeout", limit));
      session_.finish();
      if (session_.has_files(arrival_file)) break;
      if (!session_.was_stopped_as_hung() || limit >= kLongestHangTimeout)
        return wrong("the job to come as far as its fault", "its end before: " + session_.why_it_failed());
      fs::rename(place_.folder, fmt::format("{}-{}s", place_.folder.string(), limit));
      reruns = " (" + format_duration(limit) + " stopped it before its fault)";
      limit = std::min(3 * limit, kLongestHangTimeout);
    }
    Answer answer = judge(session_.cases().at(0));
    if (answer.grade == Grade::kPassed)
      answer.text += ", stopped after " + format_duration(limit) + " without progress" + reruns;
    return answer;
  }

  /// The figures are shown, since only the user knows what this hardware should give.
  Answer run_workload() {
    session_.start(Value::map({{"name", "selftest"}, {"workload", check_.name}, {"timeout", "10m"}}));
    session_.finish();
    const Value result = session_.cases().at(0);
    const auto report = find_workload_report(place_.folder / kTrial);
    if (result["passed"].integer() == 0 || !report)
      return wrong("a pass", "a failure: " + Session::cause_in(result));
    Words figures;
    for (const auto& [name, value] : report->metrics) figures.push_back(name + " " + format_number(value));
    const auto gpus = report->metrics.find("gpus");
    return {Grade::kPassed, join(figures, ", "), gpus != report->metrics.end() && gpus->second > 0};
  }

  Answer race() {
    session_.start(place_.machine.race_experiment(place_.platform, !check_.finding.empty()));
    session_.finish();
    Words modes;
    for (const Value& each : session_.cases()) {
      modes.push_back(each["name"].text());
      if (each["errors"].integer() > 0) throw RunError("race could not start: " + Session::cause_in(each));
      Answer answer = judge(each);
      if (answer.grade == Grade::kPassed && check_.finding.empty() && each["passed"].integer() == 0)
        answer = wrong("a pass", "a failure: " + Session::cause_in(each));
      if (answer.grade != Grade::kPassed) return {answer.grade, "mode " + modes.back() + ": " + answer.text};
    }
    return {Grade::kPassed, right_answer(check_.finding) + " in the modes " + join(modes, ", ")};
  }

  const Check& check_;
  const Workplace& place_;
  const Untraced& untraced_;
  Session session_;
};

}  // namespace

Untraced run_untraced(const Workplace& workplace) {
  Session session(workplace);
  const Value experiment =
      workplace.machine.job_experiment(workplace.platform, healthy_steps(workplace.platform));
  const double start = monotonic_seconds();
  session.start(experiment);
  auto accounts = session.accounts();
  if (!accounts) throw RunError(session.why_it_failed());
  return {std::move(*accounts), monotonic_seconds() - start};
}

Answer carry_out(const Check& check, const Workplace& workplace, const Untraced& untraced) {
  try {
    return Attempt(check, workplace, untraced).run();
  } catch (const Answer& miss) {
    return miss;
  } catch (const InputError& error) {
    return wrong("files that can be read", error.what());
  }
}

}  // namespace paceline::selftest
