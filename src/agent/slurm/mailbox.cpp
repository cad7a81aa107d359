#include "agent/slurm/mailbox.h"

#include <fcntl.h>
#include <unistd.h>

#include "agent/shared_files.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"

namespace paceline::agent {
namespace {

Value read_note(const fs::path& path) {
  const std::string text = read_system_file(path);
  try {
    return text.empty() ? Value() : parse_json(text, path);
  } catch (const InputError&) {
    return {};
  }
}

/// Opening a folder makes an NFS client ask the server, where it would trust its cache for up to a minute.
Descriptor refresh(const fs::path& folder) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

void Mailbox::create() const {
  for (const std::string_view name : {kProgress, kChecked}) make_directories(folder_ / name);
}

void Mailbox::remove() const {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool Mailbox::is_gone() const {
  refresh(folder_.parent_path());
  return !refresh(folder_).is_open() && errno == ENOENT;
}

void Mailbox::post(std::string_view name, const Value& note) const {
  // Named after the host too, since process ids repeat across nodes.
  const fs::path draft = folder_ / ("draft-" + host_name() + "-" + std::to_string(getpid()));
  try {
    write_all(open_to_write(draft).get(), to_json(note), draft);
  } catch (const RunError&) {
    return;
  }
  std::error_code dropped;
  fs::rename(draft, folder_ / name, dropped);
}

void Mailbox::post_once(std::string_view name, const Value& note) const {
  try {
    write_shared_file(folder_ / name, to_json(note));
  } catch (const RunError&) {
    return;
  }
}

Value Mailbox::read(std::string_view name) const {
  return is_listed(folder_ / name) ? read_note(folder_ / name) : Value();
}

void Mailbox::post_for_node(std::string_view name, int node, const Value& note) const {
  post((fs::path(name) / std::to_string(node)).string(), note);
}

std::vector<Value> Mailbox::read_for_nodes(std::string_view name) const {
  std::vector<Value> notes;
  for (const fs::path& path : folder_entries(folder_ / name)) {
    Value note = read_note(path);
    if (!note.is_null()) notes.push_back(std::move(note));
  }
  return notes;
}

}  // namespace paceline::agent
