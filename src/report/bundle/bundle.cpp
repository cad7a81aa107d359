#include "report/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/documents/byte_source.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/journal.h"
#include "inspect/look.h"
#include "job/job.h"
#include "job/node_record.h"
#include "job/secrets.h"
#include "report/html/page.h"

namespace paceline::report {
namespace {

/// The secrets that the stored jobs in a folder name. Nothing gives such a value away in a file, so it can be
/// found only when it is exported, or when the journal of a run by release 0.1.0 holds it.
class DeclaredSecrets {
 public:
  /// `files` are relative to `root`.
  DeclaredSecrets(const fs::path& root, const std::vector<fs::path>& files) {
    const auto read_each = [&](std::string_view name, const auto& read) {
      for (const fs::path& file : files) {
        try {
          if (file.filename() == name) read(file);
        } catch (const InputError&) {
          // A workload may have a file of its own by this name.
          continue;
        }
      }
    };
    read_each(engine::kJournalFile, [&](const fs::path& file) {
      stored_[file.parent_path()] = engine::read_run(root / file.parent_path()).state.experiment().secrets;
    });
    read_each(kJobFile, [&](const fs::path& file) { read_job_file(root, file); });
  }

  /// The secrets' own names, and those of the variables that are set to them.
  const std::set<std::string>& variables() const { return variables_; }
  /// For those whose values are known.
  Masks masks() const { return {masks_.begin(), masks_.end()}; }
  const std::set<std::string>& unexported() const { return unexported_; }

  /// The name of a secret that this file may hold unrecognisably, or nothing. That takes a secret which is
  /// neither exported nor named like one, and a file that the job wrote or that no agent has seen to its end.
  std::optional<std::string> may_hide_in(const fs::path& file) const {
    for (fs::path folder = file; !folder.empty();) {
      folder = folder.parent_path();
      const auto trial = trials_.find(folder);
      if (trial == trials_.end()) continue;
      const std::string name = file.filename();
      const bool is_at_top = file.parent_path() == folder;
      const bool is_output = file.extension() == ".out" || file.extension() == ".err";
      const bool is_record = name == kJobFile || (name.starts_with("node-") && name.ends_with(".json"));
      const bool is_trace = *file.lexically_relative(folder).begin() == kTraceFolder;
      if (is_trace || (is_at_top && (is_record || (is_output && trial->second.has_ended)))) break;
      return trial->second.unknown_secret;
    }
    return std::nullopt;
  }

 private:
  struct Trial {
    std::optional<std::string> unknown_secret;
    bool has_ended = false;
  };

  std::optional<std::string> value_of(const std::string& name, const fs::path& job_file) const {
    for (fs::path folder = job_file; !folder.empty();) {
      folder = folder.parent_path();
      const auto run = stored_.find(folder);
      if (run != stored_.end() && run->second.contains(name)) return run->second.at(name);
    }
    return environment_variable(name.c_str());
  }

  void read_job_file(const fs::path& root, const fs::path& file) {
    const Value document = parse_json(read_file(root / file), file);
    Job job = read_job(Field(document, file));
    Trial& trial = trials_[file.parent_path()];
    trial.has_ended = true;
    for (int node = 0; node < job.nodes && trial.has_ended; ++node)
      trial.has_ended = fs::exists(root / file.parent_path() / node_record_name(node));
    for (const auto& [variable, text] : all_variables(job)) {
      if (text.kind == Text::Kind::kSecret) variables_.insert(variable);
      for (const std::string& name : secrets_named_in(text)) {
        const auto value = value_of(name, file);
        // Of a URL that Paceline took for a secret, only the password has to go.
        if (text.kind == Text::Kind::kSecret || !value || !has_url_password(*value)) variables_.insert(name);
        if (value) {
          job.secrets[name] = *value;
          continue;
        }
        unexported_.insert(name);
        if (!is_secret_name(name) || !is_secret_name(variable)) trial.unknown_secret = name;
      }
    }
    for (Mask& mask : masks_for(job, {})) masks_.insert(std::move(mask));
  }

  std::set<std::string> variables_;
  std::set<Mask> masks_;
  /// The values that journals hold, by the run's folder.
  std::map<fs::path, Environment> stored_;
  std::set<std::string> unexported_;
  /// By the folder that holds the job.
  std::map<fs::path, Trial> trials_;
};

/// Reads a file in pieces, decompressed. A piece ends with a line where it can, else at a space.
void for_each_piece(const fs::path& path, const std::function<void(std::string&)>& visit) {
  constexpr std::size_t kPiece = 4 * kMebibyte;
  ByteSource source(path);
  std::string held;
  std::vector<char> buffer(std::size_t{1} << 16);
  while (const std::size_t count = source.read(buffer.data(), buffer.size())) {
    held.append(buffer.data(), count);
    if (held.size() < kPiece) continue;
    std::size_t end = held.rfind('\n');
    if (end == std::string::npos || end < kPiece / 2) end = held.find_last_of(std::string_view(" \0", 2));
    if (end == std::string::npos || end < kPiece / 2) end = held.size() - 1;
    std::string piece = held.substr(0, end + 1);
    held.erase(0, end + 1);
    visit(piece);
  }
  if (!held.empty()) visit(held);
}

std::optional<std::string> why_unsearchable(const fs::path& path) {
  std::string start;
  try {
    start = ByteSource(path).read_start(512);
  } catch (const InputError& error) {
    return error.what();
  }
  const bool is_core = start.starts_with("\177ELF") && start.size() > 16 && start[16] == 4;
  if (is_core) return "a core file holds a whole process's memory";
  const bool is_archive = start.size() > 262 && start.compare(257, 5, "ustar") == 0;
  if (is_archive) return "an archive cannot be searched for secrets";
  if (is_utf16(start)) return "UTF-16 cannot be searched for secrets";
  return std::nullopt;
}

/// A TarWriter writes files into a .tar.gz.
class TarWriter {
 public:
  explicit TarWriter(const fs::path& path)
      : file_(open_to_write(path)), archive_(archive_write_new(), archive_write_free) {
    check(archive_write_add_filter_gzip(archive_.get()));
    check(archive_write_set_format_gnutar(archive_.get()));
    check(archive_write_open_fd(archive_.get(), file_.get()));
  }

  /// Owners and times stay zero, since they too say something about the site.
  void add(const std::string& name, const fs::path& content) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(fs::file_size(content)));
    check(archive_write_header(archive_.get(), entry.get()));
    const Descriptor file = open_to_read(content);
    std::vector<char> buffer(std::size_t{1} << 16);
    while (const std::size_t count = read_some(file.get(), buffer.data(), buffer.size(), content)) {
      if (archive_write_data(archive_.get(), buffer.data(), count) < 0) check(ARCHIVE_FATAL);
    }
  }

  void close() { check(archive_write_close(archive_.get())); }

 private:
  void check(int status) const {
    if (status < ARCHIVE_WARN)
      throw RunError(with_errno("cannot write the bundle", archive_errno(archive_.get())));
  }

  Descriptor file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// A Packer learns a run's secrets from all its files, and then packs each file without them.
class Packer {
 public:
  explicit Packer(const BundleRequest& request)
      : request_(request), root_(fs::canonical(request.folder)), redactor_(request.rules) {}

  std::optional<BundleSummary> run() {
    const double now = unix_seconds();
    const std::string top = fmt::format("{}-{}-{:03}", request_.ticket, format_utc(now, "%Y%m%dT%H%M%S"),
                                        static_cast<int>(std::fmod(now, 1) * 1000));
    const fs::path output = request_.output.value_or(".");
    summary_.path = fs::is_directory(output) || !output.has_filename()
                        ? (output / (top + ".tar.gz")).lexically_normal()
                        : output;
    if (fs::exists(summary_.path))
      throw InputError(summary_.path.string() + " already exists; choose another name");
    std::vector<fs::path> files = searchable_files();
    heed_declared_secrets(files);
    for (const fs::path& file : files) learn_from(file);

    const fs::path parent = fs::absolute(summary_.path).parent_path();
    make_directories(parent);
    const ScratchFolder scratch(parent / ".paceline-bundle-");
    TarWriter tar(scratch.path() / "archive");
    const fs::path staged = scratch.path() / "file";
    for (const fs::path& file : files) tar.add(top + "/" + stage(file, staged), staged);
    write_file_atomically(staged, manifest(now));
    tar.add(top + "/manifest.json", staged);
    tar.close();
    if (request_.approve && !request_.approve(summary_)) return std::nullopt;
    fs::rename(scratch.path() / "archive", summary_.path);
    return summary_;
  }

 private:
  std::vector<fs::path> searchable_files() {
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
      const fs::path name = entry.path().lexically_relative(root_);
      if (entry.is_symlink() &&
          *fs::weakly_canonical(entry.path()).lexically_relative(root_).begin() == "..") {
        throw InputError((request_.folder / name).string() +
                         " is a link that leads out of the run; remove it or copy its target in");
      }
      if (!entry.is_regular_file() || name == ".aorta-probe.lock") continue;
      if (const auto why = why_unsearchable(entry.path())) {
        summary_.left_out.push_back(name.string() + ": " + *why);
      } else {
        files.push_back(name);
      }
    }
    std::ranges::sort(files);
    return files;
  }

  void heed_declared_secrets(std::vector<fs::path>& files) {
    const DeclaredSecrets declared(root_, files);
    redactor_ = Redactor(request_.rules, declared.variables(), declared.masks());
    summary_.unexported.assign(declared.unexported().begin(), declared.unexported().end());
    std::erase_if(files, [&](const fs::path& file) {
      const auto secret = declared.may_hide_in(file);
      if (secret) summary_.left_out.push_back(file.string() + ": it may hold the secret " + *secret);
      return secret.has_value();
    });
  }

  /// A page is searched string by string: escapes would hide a secret, and its scripts would seem full of
  /// them.
  std::optional<Value> page_in(const fs::path& file) const {
    return file.extension() == ".html" ? html::read_page(root_ / file) : std::nullopt;
  }

  void learn_from(const fs::path& file) {
    if (const auto page = page_in(file)) {
      html::for_sharing(*page, [&](const std::string& text) { return redactor_.learn(text), text; });
    } else {
      for_each_piece(root_ / file, [&](std::string& piece) { redactor_.learn(piece); });
    }
  }

  /// Variables that the user named are deleted where a file's structure allows, and not just masked.
  void drop_variables(const fs::path& file, std::string& text, RedactionCounts& counts) const {
    if (file.extension() == ".json") {
      try {
        const int before = counts.secrets;
        const Value kept = parse_json(text, file).walk([&](const std::string& key, Value& /*value*/) {
          if (key.empty() || !redactor_.matches_glob(key)) return Walk::kInto;
          ++counts.secrets;
          return Walk::kDrop;
        });
        if (counts.secrets != before) text = to_pretty_json(kept);
      } catch (const InputError&) {
        // Not whole JSON, so masking alone applies.
        return;
      }
    } else if (file.extension() == ".env") {
      auto lines = mapped(split(text, '\n'), [](std::string_view line) { return std::string(line); });
      const auto is_named = [&](const std::string& line) {
        return redactor_.matches_glob(line.substr(0, line.find('=')));
      };
      counts.secrets += static_cast<int>(std::erase_if(lines, is_named));
      text = join(lines, "\n");
    }
  }

  /// Returns how many bytes the file unpacks to.
  std::uintmax_t write_redacted(const fs::path& file, const fs::path& staged, RedactionCounts& counts) {
    if (const auto page = page_in(file)) {
      const Value shared = html::for_sharing(*page, [&](std::string text) {
        redactor_.mask(text, counts);
        return redactor_.anonymise(text, counts);
      });
      write_file_atomically(staged, html::to_html(shared));
      return fs::file_size(root_ / file);
    }
    std::size_t pieces = 0;
    std::uintmax_t unpacked = 0;
    const Descriptor out = open_to_write(staged);
    const bool is_look = contains_any(ByteSource(root_ / file).read_start(32), {inspect::kLookKey});
    for_each_piece(root_ / file, [&](std::string& piece) {
      ++pieces;
      unpacked += piece.size();
      if (redactor_.has_globs()) drop_variables(file, piece, counts);
      redactor_.mask(piece, counts);
      // Marks are of another length, which would wreck a binary file.
      const bool is_text = piece.find('\0') == std::string::npos || file.extension() == ".out" ||
                           file.extension() == ".err" || file.extension() == ".log";
      write_all(out.get(), is_text ? redactor_.anonymise(piece, counts, is_look) : piece, staged);
    });
    if (pieces > 1) apply_masks(staged, redactor_.known_secrets());
    return unpacked;
  }

  /// Writes the file's redacted content to `staged`, and returns its name in the archive.
  std::string stage(const fs::path& file, const fs::path& staged) {
    RedactionCounts counts;
    const std::uintmax_t unpacked = write_redacted(file, staged, counts);
    const std::uintmax_t stored = fs::file_size(root_ / file);
    const bool was_packed = unpacked != stored && is_among(file.extension().string(), kCompressedEndings);
    std::string name = was_packed ? fs::path(file).replace_extension() : file;
    redactor_.mask(name, counts);
    while (name == "manifest.json" || !names_.insert(name).second) name += "_";
    entries_.push(Value::map({{"path", name},
                              {"env_keys_removed", counts.secrets},
                              {"paths_rewritten", counts.paths},
                              {"ips_rewritten", counts.addresses},
                              {"bytes_in", stored},
                              {"bytes_out", fs::file_size(staged)}}));
    ++summary_.files;
    summary_.removed = {summary_.removed.secrets + counts.secrets, summary_.removed.paths + counts.paths,
                        summary_.removed.addresses + counts.addresses};
    return name;
  }

  std::string manifest(double now) {
    RedactionCounts uncounted;
    const std::string text =
        to_pretty_json(Value::map({{"schema_version", 1},
                                   {"ticket", request_.ticket},
                                   {"created_at", format_utc(now)},
                                   {"aorta_version", "paceline " PACELINE_VERSION},
                                   {"source_run_dir", redactor_.anonymise(root_.string(), uncounted)},
                                   {"redaction_applied", true},
                                   {"redactor_kind", "probe.v1"},
                                   {"left_out", summary_.left_out},
                                   {"files", entries_}}));
    return redactor_.masked(text);
  }

  const BundleRequest& request_;
  fs::path root_;
  Redactor redactor_;
  BundleSummary summary_;
  Value entries_ = Value::list();
  std::set<std::string> names_;
};

}  // namespace

std::optional<BundleSummary> write_bundle(const BundleRequest& request) { return Packer(request).run(); }

std::string describe(const BundleSummary& summary) {
  std::string text =
      fmt::format("{}; removed: secrets {}, paths {}, addresses {}.\n", count_of(summary.files, "file"),
                  summary.removed.secrets, summary.removed.paths, summary.removed.addresses);
  for (const std::string& file : summary.left_out) text += "Left out " + printable(file) + ".\n";
  for (const std::string& name : summary.unexported)
    text += "The secret " + name + " is not exported; export it and bundle again, to search for its value.\n";
  return text;
}

}  // namespace paceline::report
