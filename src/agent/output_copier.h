#pragma once

#include <map>
#include <string>

#include "agent/streams/pod_log.h"
#include "base/process.h"
#include "base/secrets.h"

namespace paceline::agent {

/// An OutputCopier carries the output of processes to their files. If they wrote there themselves, a full
/// disk would go unnoticed: most programs ignore a failed write, and the gap leaves no trace once there is
/// room. In a pod, the output also goes to the pod's log.
class OutputCopier {
 public:
  /// `secrets` are masked on the way, so they never reach the disk. So is the password of any URL
  /// among a process's variables, which may have been put together only on this node. In a batch job, the
  /// script's output also goes to the files that Slurm has opened for it.
  explicit OutputCopier(Masks secrets, bool in_batch_job = false);

  /// Starts a process with no input, whose output goes to `stem`.out and `stem`.err. Throws RunError.
  pid_t start(SpawnRequest request, const fs::path& stem);

  /// Readable when there is something to copy.
  int events() const { return events_.get(); }
  /// Copies all that has been written so far.
  void copy();
  /// Waits for the last writers to leave, for at most `seconds`, and closes the files.
  void finish(double seconds);

  /// Why some output was lost; empty when none was.
  const std::string& loss() const { return loss_; }

 private:
  struct Stream {
    Descriptor pipe;
    Descriptor file;
    std::string name;
    SecretFilter filter;
    PodLog pod_log;
    /// One of Slurm's files, or -1.
    int echo = -1;
    bool is_cut = false;
  };

  Descriptor open_stream(const std::string& name, const Masks& masks, int echo);
  /// Returns false at the stream's end.
  bool copy(Stream& stream);
  void write(Stream& stream, std::string_view text);
  void close_stream(int pipe);

  Masks secrets_;
  bool in_batch_job_;
  Descriptor events_;
  /// The open streams, by their pipe's descriptor.
  std::map<int, Stream> streams_;
  std::string loss_;
};

}  // namespace paceline::agent
