#include "logs/first_cause.h"

namespace paceline::logs {
namespace {

using Role = SignatureRole;

std::optional<int> process_of(const Evidence& evidence) {
  const Origin& origin = evidence.failure.origin;
  return origin.rank ? origin.rank : origin.task;
}

void keep_first(std::optional<Evidence>& known, Evidence evidence) {
  if (!known) known = std::move(evidence);
}

/// How far a line of this role is from the root cause.
int distance(Role role) {
  if (role == Role::kExit) return 2;
  return role == Role::kTimeout || role == Role::kSymptom ? 1 : 0;
}

/// How little a line explains. It decides between lines at the same distance when nothing gives their order.
int vagueness(const Evidence& evidence) {
  if (evidence.role == Role::kException) return 2;
  // A rank that gave up waiting, or crashed, explains why the others lost a peer.
  if (evidence.role == Role::kSymptom) return evidence.failure.cause == Cause::kUnknown ? 2 : 3;
  return evidence.failure.cause == Cause::kTimeLimit ? 1 : 0;
}

/// Nothing when the lines' times cannot tell.
std::optional<bool> printed_earlier(const Evidence& a, const Evidence& b) {
  if (!a.time || !b.time || a.time->style != b.time->style || a.time->digits == b.time->digits)
    return std::nullopt;
  return a.time->digits < b.time->digits;
}

}  // namespace

void FirstCause::add(Evidence evidence) {
  constexpr std::size_t kMostProcesses = 65'536;
  if (settled()) return;
  const std::optional<int> process = process_of(evidence);
  switch (evidence.role) {
    case Role::kCause:
      // After a timeout, ranks compute on half-filled buffers and fail in any way.
      if (file_.timeout) break;
      // A process cannot die twice, so it had caught its exception.
      if (file_.exception && !file_.exit_after_exception && evidence.failure.origin.rank &&
          process == process_of(*file_.exception)) {
        file_.exception.reset();
      }
      file_.cause = std::move(evidence);
      break;
    case Role::kException:
      if (file_.timeout || file_.exception || file_.bereaved.contains(process)) break;
      if (!file_.bereaved.empty() && (!process || file_.bereaved.contains(std::nullopt))) break;
      file_.exception = std::move(evidence);
      file_.exit_after_exception = false;
      file_.steps_after_exception = 0;
      break;
    case Role::kLate:
      keep_first(file_.late, std::move(evidence));
      break;
    case Role::kTimeout:
      keep_first(file_.timeout, std::move(evidence));
      break;
    case Role::kSymptom:
      if (file_.bereaved.size() < kMostProcesses) file_.bereaved.insert(process);
      keep_first(file_.symptom, std::move(evidence));
      break;
    case Role::kExit:
      file_.exit_after_exception = true;
      keep_first(file_.exit, std::move(evidence));
      break;
    case Role::kHarmless:
      break;
  }
}

void FirstCause::progress_after_exception() {
  // Another rank may still finish the step that it is in.
  constexpr int kStepsThatProveLife = 2;
  if (++file_.steps_after_exception < kStepsThatProveLife) return;
  if (!survived_) survived_ = file_.exception->failure;
  file_.exception.reset();
}

void FirstCause::note_handled(std::int64_t line) {
  constexpr std::int64_t kReach = 4;
  if (file_.exception && line - file_.exception->failure.line <= kReach) file_.exception.reset();
}

void FirstCause::note_first_failed(const Origin& origin) {
  if (!file_.first_failed) file_.first_failed = origin;
}

std::optional<Evidence> FirstCause::first_in_file() const {
  const auto earlier = [](const std::optional<Evidence>& a, const std::optional<Evidence>& b) {
    return !a || (b && b->failure.line < a->failure.line) ? b : a;
  };
  // An exception can follow from what the kernel did to a worker, and is reported sooner.
  if (file_.late) return earlier(file_.cause, file_.late);
  if (file_.cause || file_.exception) return earlier(file_.cause, file_.exception);
  if (file_.timeout || file_.symptom) return earlier(file_.timeout, file_.symptom);
  return file_.exit;
}

bool FirstCause::died_first(const Evidence& evidence) const {
  return first_dead_rank_ &&
         (evidence.file_rank ? evidence.file_rank : evidence.failure.origin.rank) == first_dead_rank_;
}

bool FirstCause::comes_before(const Evidence& a, const Evidence& b) const {
  const std::optional<bool> earlier = printed_earlier(a, b);
  const auto explains = [](const Evidence& first, const Evidence& second) {
    return first.role == Role::kTimeout && (second.role == Role::kCause || second.role == Role::kException);
  };
  if (earlier && (*earlier ? explains(a, b) : explains(b, a))) return *earlier;
  if (distance(a.role) != distance(b.role)) return distance(a.role) < distance(b.role);
  if (earlier && a.role != Role::kLate && b.role != Role::kLate) return *earlier;
  if (died_first(a) != died_first(b) && a.role != Role::kLate && b.role != Role::kLate) return died_first(a);
  return vagueness(a) < vagueness(b);
}

void FirstCause::end_file() {
  if (std::optional<Evidence> found = first_in_file()) {
    Origin& origin = found->failure.origin;
    if (origin == Origin{} && file_.first_failed && !strikes_whole_job(found->failure.cause)) {
      origin = *file_.first_failed;
    }
    if (died_first(*found) && found->role != Role::kExit) first_dead_rank_has_reason_ = true;
    if (!first_ || comes_before(*found, *first_)) first_ = std::move(found);
  }
  file_ = {};
}

Failure FirstCause::failure() const {
  if (!first_) return {};
  Failure failure = first_->failure;
  // The others lost a peer because that rank died, and it did not say why.
  if (first_->role == Role::kSymptom && first_->file_rank && first_dead_rank_ &&
      !first_dead_rank_has_reason_) {
    failure.cause = Cause::kUnknown;
  }
  return failure;
}

}  // namespace paceline::logs
