#include "trace/export/output.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/errors.h"

namespace paceline::trace::exporting {

Output::Output(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) throw InputError(path_.string() + " is a folder, not a file");
  if (!fs::is_other(path_, ignored)) draft_ = path_.string() + ".draft-" + std::to_string(getpid());
  file_ = Descriptor(
      open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_.is_open()) throw RunError(with_errno("cannot write " + path_.string()));
}

Output::~Output() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void Output::flush() {
  write_all(file_.get(), buffer_, path_.string());
  written_ += buffer_.size();
  buffer_.clear();
}

std::uint64_t Output::finish() {
  flush();
  if (!draft_.empty() && rename(draft_.c_str(), path_.c_str()) != 0) {
    throw RunError(with_errno("cannot write " + path_.string()));
  }
  draft_.clear();
  return written_;
}

}  // namespace paceline::trace::exporting
