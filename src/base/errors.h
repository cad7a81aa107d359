#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <string>

// This header has the two kinds of error, and the exit statuses that every program gives for them.
namespace paceline {

inline constexpr int kExitGood = 0;
inline constexpr int kExitBadNews = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitCouldNotRun = 3;

/// An InputError means that the user must change a file or an argument. It gives exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A RunError means that the request was sound but this machine could not carry it out. It gives exit status
/// 3.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an InputError of the form "FILE:LINE: message".
[[noreturn]] inline void refuse_line(const std::string& file, long line, const std::string& message) {
  throw InputError(file + ":" + std::to_string(line) + ": " + message);
}

/// "what: No such file or directory"
inline std::string with_errno(const std::string& what, int error = errno) {
  return what + ": " + std::strerror(error);
}

/// The body of a `main`: returns what `run` returns, or prints what it throws and returns that error's
/// status.
template <typename Run>
int exit_status_of(Run run) {
  try {
    return run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun;
  }
}

}  // namespace paceline
