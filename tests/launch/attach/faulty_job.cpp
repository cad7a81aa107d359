#include "launch/attach/faulty_job.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <stdexcept>

#include "base/json.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr double kStartSeconds = 240;

/// "faulty_job.py:27", from the comment on that line.
std::string planted_line(const fs::path& source, const std::string& fault) {
  const std::string text = read_file(source);
  for (int number = 1; const std::string_view line : split(text, '\n')) {
    const std::size_t comment = line.find("planted: ");
    if (comment != std::string_view::npos && line.find(fault, comment) != std::string_view::npos)
      return source.filename().string() + ":" + std::to_string(number);
    ++number;
  }
  throw std::runtime_error("no line is marked for " + fault);
}

}  // namespace

Started::Started(std::vector<std::string> arguments, Environment variables, const fs::path& directory)
    : pid_(spawn({.arguments = std::move(arguments),
                  .environment = std::move(variables),
                  .directory = directory,
                  .input = open_to_read("/dev/null").get(),
                  .own_session = true,
                  .dies_with_parent = true})) {}

Started::~Started() {
  for (const pid_t each : with_descendants({pid_})) kill(each, SIGKILL);
  wait_for(pid_);
}

FaultyJob::FaultyJob(const std::string& program, int ranks, const fs::path& shared)
    : source_(source_dir() / "tests/launch/attach/programs" / program),
      ranks_(ranks),
      marks_(shared / "marks-") {
  mkfifo((marks() / "release").c_str(), 0600);
  release_ = Descriptor(open((marks() / "release").c_str(), O_RDWR | O_CLOEXEC));
  write_file_atomically(marks() / "order", "0 data -1");
}

Environment FaultyJob::variables() const {
  return {
      {"MARKS", marks()}, {"API_TOKEN", kJobsSecret}, {"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}};
}

void FaultyJob::reach_by(std::vector<std::string> words, Environment variables) {
  words_ = std::move(words);
  variables_ = std::move(variables);
}

std::vector<std::string> FaultyJob::attach_command(const std::vector<std::string>& options) const {
  std::vector<std::string> words = {paceline_program(), "attach"};
  extend(words, options);
  extend(words, words_);
  return words;
}

void FaultyJob::order(const std::string& name, int culprit) {
  const std::string number = std::to_string(++order_count_);
  write_file_atomically(marks() / "order", number + " " + name + " " + std::to_string(culprit));
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!eventually([&] { return fs::exists(marks() / (number + "." + std::to_string(rank))); },
                    kStartSeconds))
      throw std::runtime_error("rank " + std::to_string(rank) + " never got the order " + name);
  }
}

void FaultyJob::release(int ranks) const { write_all(release_.get(), std::string(ranks, 'x'), "the FIFO"); }

Ran FaultyJob::look() {
  ++look_count_;
  Ran ran = run(attach_command({"--json", "--for", "2s", "--out", evidence()}), variables_);
  if (ran.status > 1) throw std::runtime_error("attach failed: " + ran.err);
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(evidence())) {
    if (!file.is_regular_file()) continue;
    EXPECT_THAT(read_file(file), Not(HasSubstr(kJobsSecret))) << file.path();
  }
  return ran;
}

void FaultyJob::expect_named(const std::string& fault, int culprit) {
  SCOPED_TRACE(fault);
  if (fault == "stage") order("pipeline");
  order(fault, culprit);
  const Ran ran = look();
  release();
  const Value answer = parse_json(ran.out, "the answer");
  const Value& findings = answer["findings"];
  const std::string said = to_json(findings) + to_json(answer["notes"]) + ran.err;
  EXPECT_EQ(ran.status, 1);
  EXPECT_EQ(answer["ranks"].integer(), ranks_);
  ASSERT_EQ(findings.items().size(), 1U) << said;
  const Value& finding = findings.items().front();
  EXPECT_THAT(integers_of(finding["ranks"]), ElementsAre(culprit)) << said;
  EXPECT_THAT(finding["evidence"].text(), HasSubstr(planted_line(source_, fault)));
}

void FaultyJob::expect_each_named(const std::vector<std::string>& faults) {
  for (int turn = 0; const std::string& fault : faults)
    expect_named(fault, fault == "stage" ? ranks_ - 2 : ++turn % ranks_);
}

void FaultyJob::expect_healthy(const std::string& mode, int looks) {
  order(mode);
  for (int count = 0; count < looks; ++count) {
    const Ran ran = look();
    const Value answer = parse_json(ran.out, "the answer");
    EXPECT_EQ(ran.status, 0) << mode << to_json(answer["findings"]);
    EXPECT_EQ(answer["ranks"].integer(), ranks_);
  }
}

void FaultyJob::expect_right_results() {
  for (int rank = 0; rank < ranks_; ++rank) {
    const fs::path result = marks() / ("result." + std::to_string(rank));
    ASSERT_TRUE(eventually([&] { return size_or_zero(result) > 0; }));
    EXPECT_EQ(read_file(result), "0 wrong");
  }
}

}  // namespace paceline::testing
