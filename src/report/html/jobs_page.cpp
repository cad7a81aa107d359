#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "logs/log_reader.h"
#include "report/html/chart.h"
#include "report/html/pages.h"
#include "report/html/sections.h"
#include "trace/readers/load.h"

namespace paceline::report::html {
namespace {

/// These keep the page small, however many jobs it is given.
constexpr std::size_t kMostTracesDrawn = 4;
constexpr std::size_t kMostJobProofs = 100;
constexpr std::size_t kMostNotes = 200;

/// A JobSeen is what one job's logs and trace showed.
struct JobSeen {
  std::string name;
  std::optional<logs::LogReport> log;
  std::string answer;
  Tone tone = Tone::kPlain;
};

/// A JobsPage builds the page for loose logs and traces, one job at a time.
class JobsPage {
 public:
  JobsPage(const LogSettings& settings, const fs::path& file, std::size_t count)
      : settings_(settings), file_(file), count_(count), charts_(settings) {}

  void add(const JobInput& input) {
    JobSeen job{input.name};
    if (!add_trace(input, job)) add_logs(logs::find_logs(input.path).files, job);
    jobs_.push_back(std::move(job));
  }

  Page finish(const std::vector<std::string>& errors) && {
    if (count_ == 1) {
      open_with(jobs_.front());
    } else {
      open_with_all(errors.size());
    }
    page_.add("Evidence", std::move(proofs_));
    charts_.add_sections(page_);
    page_.sections.insert(page_.sections.end(), traces_.sections.begin(), traces_.sections.end());
    if (count_ == 1 && jobs_.front().log) page_.add("Figures", figure_tables(*jobs_.front().log, settings_));
    page_.caveats = std::move(traces_.caveats);
    page_.notes.insert(page_.notes.begin(), traces_.notes.begin(), traces_.notes.end());
    page_.notes.insert(page_.notes.begin(), errors.begin(), errors.end());
    if (page_.notes.size() > kMostNotes) {
      page_.notes[kMostNotes - 1] = fmt::format("And {} more.", page_.notes.size() - kMostNotes + 1);
      page_.notes.resize(kMostNotes);
    }
    return std::move(page_);
  }

 private:
  std::string prefix(const JobSeen& job) const { return count_ == 1 ? "" : job.name + ": "; }

  /// Adds the logs beside the trace too. False when the input holds no trace.
  bool add_trace(const JobInput& input, JobSeen& job) {
    std::error_code error;
    if (input.path == "-" || fs::is_other(input.path, error)) return false;
    try {
      trace::EventTable table = trace::load(input.path, {.timeline = false});
      const trace::Diagnosis diagnosis = trace::diagnose(table, trace::options_in(input.path, table));
      job.answer = answer_for(diagnosis);
      job.tone = !diagnosis.findings.empty() ? Tone::kBad
                 : diagnosis.undecided_for   ? Tone::kDoubt
                                             : Tone::kPlain;
      for (const Finding& finding : diagnosis.findings) {
        if (proofs_.size() < kMostJobProofs)
          proofs_.push_back(proof({.heading = prefix(job) + headline(finding),
                                   .text = finding.evidence,
                                   .stacks = culprit_stacks(finding)}));
      }
      if (count_ == 1)
        page_.facts = {fmt::format("{} trace", diagnosis.source), count_of(diagnosis.ranks, "rank")};
      if (traces_drawn_++ < kMostTracesDrawn) {
        add_trace_sections(traces_, table, diagnosis, count_ == 1 ? "" : " in " + job.name);
      } else {
        traces_.notes.push_back(prefix(job) +
                                "Its trace was diagnosed but not drawn; give it alone for that.");
      }
      if (fs::is_directory(input.path, error)) add_logs_beside_trace(input.path, job);
      return true;
    } catch (const trace::NoTrace&) {
      return false;
    } catch (const InputError& unreadable) {
      if (!fs::is_directory(input.path, error)) throw;
      page_.notes.push_back(prefix(job) + "The trace could not be read: " + unreadable.what());
      add_logs_beside_trace(input.path, job);
      if (!job.log) throw;
      return true;
    }
  }

  /// Dumps have no extension, as logs often have none.
  void add_logs_beside_trace(const fs::path& folder, JobSeen& job) {
    std::vector<logs::LogFile> files;
    try {
      files = logs::find_logs(folder).files;
    } catch (const InputError&) {
      return;
    }
    std::erase_if(files, [](const logs::LogFile& file) { return !file.path.has_extension(); });
    try {
      if (!files.empty()) add_logs(files, job);
    } catch (const InputError& error) {
      page_.notes.push_back(prefix(job) + "The logs could not be read: " + error.what());
    }
  }

  void add_logs(const std::vector<logs::LogFile>& files, JobSeen& job) {
    logs::LogReport& report = job.log.emplace(charts_.read(count_ == 1 ? "" : job.name, files, settings_));
    report.step_times_ms = {};
    if (job.answer.empty()) {
      job.answer = answer_for(report, settings_);
    } else if (job.tone == Tone::kPlain && (tone_of(report) == Tone::kBad || !report.metrics.empty())) {
      job.answer = answer_for(report, settings_) + " The trace has no finding.";
    }
    job.tone = std::max(job.tone, tone_of(report));
    if (report.failure.cause != Cause::kNone && proofs_.size() < kMostJobProofs)
      proofs_.push_back(failure_proof(report, prefix(job), file_));
    for (const logs::Remark& remark : report.remarks) {
      if (count_ > 1 ? remark.kind != "warmup" : !job.answer.ends_with(remark.text))
        page_.notes.push_back(prefix(job) + remark.text);
    }
  }

  void open_with(const JobSeen& job) {
    page_.title = job.name;
    page_.answer = job.answer;
    page_.tone = job.tone;
    if (!job.log) return;
    if (!job.log->formats.empty()) page_.facts.push_back(join(job.log->formats, ", ") + " log");
    page_.opening = {chief_figures(job.log->metrics, settings_)};
    if (page_.facts.empty() && job.tone == Tone::kPlain) {
      page_.opening = {
          caption("A program can print `performance: 12.3 NAME`, or --config can give patterns "
                  "for its own lines.")};
    }
  }

  void open_with_all(std::size_t unread) {
    constexpr std::size_t kMostMetrics = 4;
    std::set<std::string> names;
    for (const JobSeen& job : jobs_) {
      page_.tone = std::max(page_.tone, job.tone);
      if (!job.log) continue;
      for (const auto& metric : job.log->metrics) names.insert(metric.first);
    }
    const std::vector<std::string> metrics = chief_metrics({names.begin(), names.end()}, kMostMetrics);
    Value::List rows;
    for (const JobSeen& job : jobs_) {
      Value::List cells{job.tone == Tone::kBad ? tagged_cell(job.name, "fault", Tone::kBad) : job.name};
      for (const std::string& name : metrics) {
        const bool has_it = job.log && job.log->metrics.contains(name);
        cells.push_back(has_it ? number_cell(job.log->metrics.at(name)) : "");
      }
      cells.emplace_back(job.answer);
      rows.emplace_back(std::move(cells));
    }
    std::vector<std::string> headings = metrics;
    headings.insert(headings.begin(), "Job");
    headings.emplace_back("What it shows");
    page_.add("Jobs", {table(headings, std::move(rows))});

    const auto bad = std::ranges::count(jobs_, Tone::kBad, &JobSeen::tone);
    const std::string read = count_of(std::ssize(jobs_), "job");
    page_.title = count_of(static_cast<std::int64_t>(count_), "job");
    page_.answer = bad == 0 ? fmt::format("No failure shows in {}.", read)
                            : fmt::format("{} of {} {} a fault.", bad, read, bad == 1 ? "shows" : "show");
    if (bad == 1) {
      const JobSeen& job = *std::ranges::find(jobs_, Tone::kBad, &JobSeen::tone);
      page_.opening = {paragraph(prefix(job) + job.answer)};
    }
    if (unread == 0) return;
    page_.answer += fmt::format(" {} more could not be read.", unread);
    page_.tone = std::max(page_.tone, Tone::kDoubt);
  }

  const LogSettings& settings_;
  const fs::path& file_;
  std::size_t count_;
  SeriesCharts charts_;
  std::vector<JobSeen> jobs_;
  Value::List proofs_;
  Page page_;
  /// Drawn while each trace is in memory, and placed later.
  Page traces_;
  std::size_t traces_drawn_ = 0;
};

}  // namespace

Page jobs_page(const std::vector<JobInput>& inputs, const LogSettings& settings, const fs::path& file,
               std::vector<std::string>* errors) {
  JobsPage page(settings, file, inputs.size());
  std::vector<std::string> unread;
  for (const JobInput& input : inputs) {
    try {
      page.add(input);
    } catch (const InputError& error) {
      unread.emplace_back(error.what());
    }
  }
  if (unread.size() == inputs.size())
    throw InputError(unread.empty() ? "no log or trace to report on" : unread.front());
  if (errors != nullptr) errors->insert(errors->end(), unread.begin(), unread.end());
  return std::move(page).finish(unread);
}

}  // namespace paceline::report::html
