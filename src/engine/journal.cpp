#include "engine/journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "experiment/secret_variables.h"
#include "experiment/space.h"
#include "job/fields.h"

namespace paceline::engine {
namespace {

constexpr int kFormat = 1;

Descriptor lock_journal(const fs::path& folder, int flags) {
  const fs::path path = folder / kJournalFile;
  Descriptor file(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC | flags, 0666));
  if (!file.is_open()) throw RunError(with_errno("cannot write " + path.string()));
  // `is_being_written` holds a free lock for an instant.
  for (int tries = 1;; ++tries) {
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno != EWOULDBLOCK || tries == 10) break;
    usleep(50'000);
  }
  if (errno == EWOULDBLOCK) {
    throw InputError("another Paceline is running in " + folder.string() +
                     "; wait for it, or choose another folder");
  }
  throw RunError(with_errno("cannot lock " + path.string()) +
                 "; put the run on a file system that has locks");
}

void cut_to(const Descriptor& file, off_t size, const fs::path& folder) {
  if (ftruncate(file.get(), size) != 0)
    throw RunError(with_errno("cannot write " + (folder / kJournalFile).string()));
}

void require_journal(const fs::path& folder) {
  std::error_code ignored;
  if (fs::is_regular_file(folder / kJournalFile, ignored)) return;
  throw InputError(folder.string() + " is not a run's folder: it has no " + kJournalFile);
}

std::size_t read_index(const Field& field, std::size_t count) {
  return static_cast<std::size_t>(field.integer(0, static_cast<std::int64_t>(count) - 1));
}

Point read_point(const Field& list, const RunState& state) {
  if (state.experiment().axes().empty() || list.items().size() != state.space().dimensions().size())
    list.fail("this is no point of the experiment's sweep");
  Point point;
  for (const Field& level : list.items())
    point.push_back(
        static_cast<int>(read_index(level, state.space().dimensions()[point.size()].values.size())));
  return point;
}

Combination read_combination(const Field& field, const RunState& state, bool is_group) {
  if (state.experiment().search()) field.fail("a search has no combinations");
  const auto read_part = [&](const Field& part) { return read_index(part, state.experiment().cases.size()); };
  return {field.at("name").text(), mapped(field.at("parts").items(), read_part), is_group};
}

Value combination_value(const Combination& combination) {
  return Value::map({{"name", combination.name}, {"parts", combination.parts}});
}

Round read_round(const Field& event, const RunState& state) {
  Round round;
  if (const auto added = event.find("added")) round.added = read_combination(*added, state, false);
  for (const Field& group : items_at(event, "groups"))
    round.groups.push_back(read_combination(group, state, true));
  for (const Field& point : items_at(event, "points")) round.points.push_back(read_point(point, state));
  for (const Field& index : event.at("cases").items()) {
    round.cases.push_back(read_index(
        index, state.case_count() + round.points.size() + round.groups.size() + (round.added ? 1 : 0)));
  }
  if (round.cases.empty()) event.fail("a round has no trials");
  if (const Fleet* fleet = state.experiment().fleet()) {
    for (const Field& group : event.at("hosts").items()) {
      round.hosts.push_back(
          mapped(group.items(), [&](const Field& host) { return read_index(host, fleet->hosts.size()); }));
      if (round.hosts.back().empty()) group.fail("a trial has no hosts");
    }
    if (round.hosts.size() != round.cases.size()) event.fail("each trial of a fleet needs its hosts");
  }
  return round;
}

void apply(const Field& event, RunState& state) {
  const std::string kind = event.at("event").text();
  if (kind == "planned") {
    state.plan(read_round(event, state));
    return;
  }
  event.at("event").choice({"started", "began", "ended"});
  const std::size_t trial = read_index(event.at("trial"), state.trials().size());
  if (state.trials()[trial].outcome) event.fail("this trial has already ended");
  if (kind == "started") {
    state.start(trial, event.at("job").text());
  } else if (kind == "began") {
    state.begin(trial);
  } else {
    state.end(trial, read_outcome(event.at("outcome")));
  }
}

/// What to do about a line that cannot be read. Later events build on it, so they have to go with it.
std::string repair_advice(const fs::path& folder, int line) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  if (line == 1) {
    const std::string again = "paceline run " + shell_quote((whole / kExperimentFile).string());
    return "\nThe journal's first line is damaged, so this run cannot be read or resumed." +
           (fs::exists(whole / kExperimentFile) ? " To repeat it:\n  " + again : "");
  }
  return fmt::format(
      "\nThe journal is damaged there. These commands keep a copy, cut it before that line, and judge or run "
      "the "
      "later trials again:\n  sed -i.damaged '{},$d' {}\n  paceline resume {}",
      line, shell_quote((whole / kJournalFile).string()), shell_quote(whole.string()));
}

/// A Replay is a stored run, with the length of the whole lines in its journal.
struct Replay : StoredRun {
  off_t whole_bytes = 0;
};

Replay replay(const fs::path& folder, const std::function<void(Experiment&)>& upgrade = {}) {
  const fs::path path = folder / kJournalFile;
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw InputError(with_errno("cannot read " + path.string()));
  std::optional<Replay> run;
  std::string line;
  for (int number = 1; std::getline(stream, line) && !stream.eof(); ++number) {
    bool is_json = false;
    try {
      const Value event = parse_json(line, "");
      is_json = true;
      const Field root(event, "");
      if (run) {
        apply(root, run->state);
      } else {
        root.check_format(kFormat);
        Experiment experiment = read_experiment(root.at("experiment"), {});
        experiment.file = path;
        hide_url_passwords(experiment);
        if (upgrade) upgrade(experiment);
        const Door door{event["door"]["name"].text(), event["door"]["notes"]};
        run = Replay{{{root.at("id").text(), root.at("time").number(), root.at("directory").text(), door},
                      RunState(std::move(experiment))}};
      }
    } catch (const InputError& error) {
      // A first line that is JSON may be sound, and from a later release.
      const std::string advice = run || !is_json ? repair_advice(folder, number) : "";
      // Each line is parsed alone, so the message starts with ":1".
      throw InputError(
          fmt::format("{}:{}{}{}", path.string(), number, std::string_view(error.what()).substr(2), advice));
    }
    run->whole_bytes += std::ssize(line) + 1;
  }
  if (!run) throw InputError("the run in " + folder.string() + " died before it began; start it again");

  return *std::move(run);
}

}  // namespace

Journal::Journal(const fs::path& folder, Descriptor file, StoredRun run)
    : folder_(fs::absolute(folder).lexically_normal()),
      file_(std::move(file)),
      identity_(std::move(run.identity)),
      state_(std::move(run.state)) {}

Journal Journal::create(const fs::path& folder, Experiment experiment, Door door) {
  // Whichever door it came through, the run must be able to read its own record back.
  const Value stored = to_value(experiment);
  read_experiment(Field(stored, experiment.file), {});
  if (!fs::exists(folder / kJournalFile)) refuse_to_overwrite(folder);
  make_directories(folder);
  Descriptor file = lock_journal(folder, O_CREAT);
  if (holds_a_run(folder)) {
    throw InputError(folder.string() +
                     " already holds a run; choose another folder, or finish it with: paceline resume " +
                     shell_quote(folder.string()));
  }
  cut_to(file, 0, folder);

  std::random_device entropy;
  if (!experiment.seed) experiment.seed = entropy() % 1'000'000'000;
  RunIdentity identity{fmt::format("{:08x}{:04x}", entropy(), entropy() & 0xFFFF), unix_seconds(),
                       fs::current_path(), std::move(door)};
  Journal journal(folder, std::move(file), {identity, RunState(std::move(experiment))});
  journal.append(
      Value::map({{"event", "opened"},
                  {"format", kFormat},
                  {"id", identity.id},
                  {"time", identity.started},
                  {"directory", identity.directory.string()},
                  {"door", Value::map({{"name", identity.door.name}, {"notes", identity.door.notes}})},
                  {"experiment", to_value(journal.state().experiment())}}));
  journal.save_experiment();
  return journal;
}

Journal Journal::reopen(const fs::path& folder, const std::function<void(Experiment&)>& upgrade) {
  require_journal(folder);
  Descriptor file = lock_journal(folder, 0);
  Replay run = replay(folder, upgrade);
  cut_to(file, run.whole_bytes, folder);
  Journal journal(folder, std::move(file), std::move(run));
  if (!fs::exists(folder / kExperimentFile)) journal.save_experiment();
  return journal;
}

void Journal::save_experiment() const {
  write_file_atomically(folder_ / kExperimentFile, to_yaml(to_value(state_.experiment())));
}

void Journal::check_in_place() const {
  struct stat named{};
  struct stat held{};
  const bool is_gone = stat((folder_ / kJournalFile).c_str(), &named) != 0
                           ? errno == ENOENT || errno == ENOTDIR
                           : fstat(file_.get(), &held) == 0 && held.st_ino != named.st_ino;
  if (is_gone) {
    throw RunError("the run's folder " + folder_.string() +
                   ", or its journal, was deleted or moved during the run, so the run has stopped");
  }
}

void Journal::append(const Value& event) {
  check_in_place();
  write_all(file_.get(), to_json(event) + "\n", folder_ / kJournalFile);
}

void Journal::sync() {
  check_in_place();
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) {
    throw RunError(with_errno("cannot write " + (folder_ / kJournalFile).string()));
  }
}

Value Journal::trial_event(const char* kind, std::size_t trial) const {
  const Trial& planned = state_.trials()[trial];
  return Value::map({{"event", kind},
                     {"trial", trial},
                     {"case", state_.case_at(planned.case_index).name},
                     {"number", planned.number},
                     {"time", unix_seconds()}});
}

void Journal::plan(const Round& round) {
  Value event = Value::map({{"event", "planned"}, {"cases", round.cases}});
  if (round.added) event.set("added", combination_value(*round.added));
  if (!round.groups.empty()) event.set("groups", mapped(round.groups, combination_value));
  if (!round.points.empty()) event.set("points", round.points);
  if (!round.hosts.empty()) event.set("hosts", round.hosts);
  append(event);
  state_.plan(round);
}

void Journal::start(std::size_t trial, const std::string& handle) {
  append(trial_event("started", trial).set("job", handle));
  state_.start(trial, handle);
}

void Journal::begin(std::size_t trial) {
  append(trial_event("began", trial));
  state_.begin(trial);
}

void Journal::end(std::size_t trial, Outcome outcome) {
  append(trial_event("ended", trial).set("outcome", to_value(outcome)));
  state_.end(trial, std::move(outcome));
}

StoredRun read_run(const fs::path& folder) {
  require_journal(folder);
  return replay(folder);
}

bool is_being_written(const fs::path& folder) {
  const Descriptor file(open((folder / kJournalFile).c_str(), O_RDONLY | O_CLOEXEC));
  return flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool holds_a_run(const fs::path& folder) {
  std::ifstream stream(folder / kJournalFile, std::ios::binary);
  std::string line;
  return std::getline(stream, line) && !stream.eof();
}

}  // namespace paceline::engine
