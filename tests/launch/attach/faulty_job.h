#pragma once

#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"

// This header drives the jobs under programs/, which hang on request, and checks what `attach` says of them.
//
// A job finds a folder in $MARKS. In each step it reads "NUMBER ORDER CULPRIT" from the file `order` there.
// Each rank makes the file NUMBER.RANK when a new order reaches it, and the culprit then hangs until a byte
// comes through the FIFO `release`. At the end each rank counts its wrong steps in result.RANK.
namespace paceline::testing {

/// The tests put this into a job's variables and arguments, and look for it in the evidence.
inline constexpr const char* kJobsSecret = "hunter2-0f-the-j0b";

/// A Started is a program in the background, which ends with all that is below it.
class Started {
 public:
  explicit Started(std::vector<std::string> arguments, Environment variables = {},
                   const fs::path& directory = {});
  Started(const Started&) = delete;
  Started& operator=(const Started&) = delete;
  ~Started();

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

/// A FaultyJob is the test's side of one such job.
class FaultyJob {
 public:
  /// `program` is "faulty_job.py" or "faulty_job.c". The folder of marks is made in `shared`.
  FaultyJob(const std::string& program, int ranks, const fs::path& shared = fs::temp_directory_path());

  const fs::path& source() const { return source_; }
  const fs::path& marks() const { return marks_.path(); }
  /// What the job needs in its environment.
  Environment variables() const;
  /// Sets the words and the variables with which `paceline attach` reaches the job.
  void reach_by(std::vector<std::string> words, Environment variables = {});
  std::vector<std::string> attach_command(const std::vector<std::string>& options) const;

  /// Returns when each rank has got the order. Throws when one does not.
  void order(const std::string& name, int culprit = -1);
  void release(int ranks = 1) const;
  /// Looks for two seconds, keeps the evidence in `evidence()` and checks it for the secret.
  Ran look();
  fs::path evidence() const { return looks_ / std::to_string(look_count_); }

  /// Plants each fault in turn, and expects its rank and its line.
  void expect_each_named(const std::vector<std::string>& faults);
  void expect_healthy(const std::string& mode, int looks);
  void expect_right_results();

 private:
  void expect_named(const std::string& fault, int culprit);

  fs::path source_;
  int ranks_;
  ScratchFolder marks_;
  TempDir looks_;
  Descriptor release_;
  std::vector<std::string> words_;
  Environment variables_;
  int order_count_ = 0;
  int look_count_ = 0;
};

inline const std::vector<std::string> kPyTorchFaults = {"sleep", "loader", "gil", "lock", "stop", "stage"};

}  // namespace paceline::testing
