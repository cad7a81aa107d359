#include "logs/log_reader.h"

#include <algorithm>
#include <bit>

#include "base/unicode.h"
#include "logs/formats/formats.h"
#include "logs/job.h"
#include "logs/scan/literal_scanner.h"
#include "logs/scan/text_blocks.h"
#include "logs/signatures.h"
#include "logs/watches.h"

namespace paceline::logs {
namespace {

using Readers = std::vector<std::unique_ptr<LineReader>>;

/// The scanner for the cues of a list of readers, and whose each is.
struct CueIndex {
  struct Owner {
    std::size_t reader;
    std::size_t tag;
  };
  LiteralScanner scanner;
  std::vector<Owner> owners;
};

std::shared_ptr<const CueIndex> index_cues(const Readers& readers) {
  std::vector<std::string> literals;
  std::vector<CueIndex::Owner> owners;
  for (std::size_t reader = 0; reader < readers.size(); ++reader) {
    for (CueText& cue : readers[reader]->cues()) {
      literals.push_back(std::move(cue.text));
      owners.push_back({reader, cue.tag});
    }
  }
  return std::make_shared<CueIndex>(CueIndex{LiteralScanner(std::move(literals)), std::move(owners)});
}

std::shared_ptr<const CueIndex> cue_index_for(const Readers& readers, const ReadOptions& options) {
  const bool plain =
      options.watches.empty() && options.settings.metrics.empty() && options.settings.signatures.empty();
  if (!plain) return index_cues(readers);
  static const std::shared_ptr<const CueIndex> shared = index_cues(readers);
  return shared;
}

}  // namespace

class LogReader::Pass {
 public:
  explicit Pass(const ReadOptions& options) : job_(options) {
    for (const auto make : kFormats) readers_.push_back(make(job_));
    readers_.push_back(signature_reader(job_));
    readers_.push_back(watch_reader(job_));
    index_ = cue_index_for(readers_, options);
    cues_.resize(readers_.size());
  }

  void read_file(ByteSource& source, std::optional<int> rank, TextBlocks& blocks,
                 std::optional<TextBlock> block) {
    job_.start_file(source.name(), rank);
    line_number_ = 1;
    for (std::size_t i = 0; i < readers_.size(); ++i) note_listening(i);
    for (; block; block = blocks.next()) read_block(*block);
    for (const auto& reader : readers_) reader->end_file();
    job_.causes().end_file();
    if (!source.damage().empty()) {
      job_.remark("damaged",
                  "In " + printable(source.name()) + ", " + source.damage() + "; the rest is unread.");
    }
  }

  LogReport finish() {
    LogReport report;
    for (const auto& reader : readers_) reader->finish(report);
    report.remarks = job_.remarks();
    if (!report.formats.empty()) {
      report.format = report.formats.front();
    } else {
      report.format = report.failure.cause == Cause::kNone ? "unknown" : "failure";
    }
    return report;
  }

 private:
  /// One bit a reader.
  using ReaderSet = std::uint32_t;

  void note_listening(std::size_t reader) {
    const ReaderSet bit = ReaderSet{1} << reader;
    listening_ = readers_[reader]->wants_every_line() ? listening_ | bit : listening_ & ~bit;
  }

  void read_block(const TextBlock& block) {
    const std::string_view text = block.text;
    index_->scanner.scan(text, hits_);
    auto hit = hits_.begin();
    const auto next = [&](char c, std::size_t from) { return std::min(text.find(c, from), text.size()); };
    std::size_t feed = next('\n', 0);
    std::size_t carriage = next('\r', 0);
    for (std::size_t begin = 0; begin < text.size();) {
      const std::size_t end = std::min(feed, carriage);
      ReaderSet called = listening_;
      for (; hit != hits_.end() && hit->position < end; ++hit) {
        // Two pieces of a huge line each take the cues in their half of the overlap.
        if (hit->position < repeated_ / 2 || hit->position + block.overlap / 2 >= text.size()) continue;
        const CueIndex::Owner& owner = index_->owners[hit->literal];
        cues_[owner.reader].push_back({owner.tag, hit->position - begin});
        called |= ReaderSet{1} << owner.reader;
      }
      if (called != 0 && end > begin)
        call(called, {text.substr(begin, end - begin), line_number_, end == text.size()});
      begin = end + 1;
      if (begin > text.size()) break;
      if (end == feed) {
        ++line_number_;
        feed = next('\n', begin);
      } else {
        carriage = next('\r', begin);
      }
    }
    repeated_ = block.overlap;
  }

  void call(ReaderSet called, const Line& line) {
    for (; called != 0; called &= called - 1) {
      const auto reader = static_cast<std::size_t>(std::countr_zero(called));
      readers_[reader]->read(line, cues_[reader]);
      cues_[reader].clear();
      note_listening(reader);
    }
  }

  Job job_;
  Readers readers_;
  std::shared_ptr<const CueIndex> index_;
  std::vector<LiteralScanner::Hit> hits_;
  /// Those of the present line, by reader.
  std::vector<std::vector<Cue>> cues_;
  ReaderSet listening_ = 0;
  std::int64_t line_number_ = 1;
  /// How many bytes at the start of this block ended the last one.
  std::size_t repeated_ = 0;
};

LogReader::LogReader(const ReadOptions& options) : options_(options) {}
LogReader::~LogReader() = default;

void LogReader::read(ByteSource& source, std::optional<int> rank) {
  TextBlocks blocks(source);
  const std::optional<TextBlock> first = blocks.next();
  if (!first && source.damage().empty()) return;
  if (!pass_) pass_ = std::make_unique<Pass>(options_);
  pass_->read_file(source, rank, blocks, first);
}

LogReport LogReader::finish() && { return pass_ ? pass_->finish() : LogReport{.format = "unknown"}; }

LogReport read_logs(const std::vector<LogFile>& files, const ReadOptions& options) {
  LogReader reader(options);
  for (const LogFile& file : files) {
    ByteSource source(file.path);
    reader.read(source, file.rank);
  }
  return std::move(reader).finish();
}

}  // namespace paceline::logs
