#include "launch/images/image_client.h"

#include <unistd.h>

#include <array>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::launch {
namespace {

using Runtime = Container::Runtime;
using Words = std::vector<std::string>;

/// Returns the last line that has text.
std::string pass_lines(int input, const ImageClient::Output& output) {
  std::array<char, 16384> buffer;
  std::string pending;
  std::string last;
  for (std::size_t count = 1; count > 0;) {
    count = read_some(input, buffer.data(), buffer.size(), "the runtime's output");
    pending.append(buffer.data(), count);
    const bool is_due = count == 0 || pending.size() > kMebibyte;
    const std::size_t end = is_due ? pending.size() : pending.rfind('\n') + 1;
    for (const std::string_view line : split(std::string_view(pending).substr(0, end), '\n')) {
      if (trim(line).empty()) continue;
      output(line);
      last = trim(line);
    }
    pending.erase(0, end);
  }
  return last;
}

}  // namespace

ImageClient::ImageClient(Runtime wanted, Output output)
    : runtime_(
          find_runtime(wanted == Runtime::kDocker || wanted == Runtime::kPodman ? wanted : Runtime::kAuto)),
      output_(std::move(output)) {
  if (runtime_.kind == Runtime::kApptainer) throw RunError("building an image needs docker or podman");
}

void ImageClient::run(Words words, const std::string& what, Environment variables,
                      const fs::path& directory) const {
  words.insert(words.begin(), runtime_.program);
  const Descriptor no_input = open_to_read("/dev/null");
  Pipe pipe = make_pipe();
  const int printed = output_ ? pipe.write.get() : STDERR_FILENO;
  const pid_t child = spawn({.arguments = std::move(words),
                             .environment = std::move(variables),
                             .directory = directory,
                             .input = no_input.get(),
                             .output = printed,
                             .errors = output_ ? printed : -1,
                             .dies_with_parent = true});
  pipe.write.close();
  const std::string last = output_ ? pass_lines(pipe.read.get(), output_) : "";
  const ExitStatus status = wait_for(child);
  if (status.ok()) return;
  throw RunError("cannot " + what + ": " + runtime_.program + " " + status.describe() +
                 (last.empty() ? "" : ": " + printable(last)));
}

Captured ImageClient::ask(Words words, double seconds) const {
  words.insert(words.begin(), runtime_.program);
  return run_captured({.arguments = std::move(words)}, seconds);
}

Value ImageClient::inspect(const std::string& image) const {
  const Captured answer = ask({"image", "inspect", image});
  return answer.status.ok() ? parse_json(answer.out, runtime_.program + " image inspect")[0] : Value();
}

std::string ImageClient::digest_in(const std::string& repository, const Value& description) const {
  for (const Value& item : description["RepoDigests"].items()) {
    const std::string reference = item.text();
    const std::string name = without_tag(reference);
    // The runtimes spell Docker Hub's names in short or in full.
    const bool matches =
        name.ends_with("/" + repository) || repository.ends_with("/" + name) || name == repository;
    if (!matches || name.starts_with("localhost/")) continue;
    // Podman also lists the digests of its own copies, which no registry knows.
    if (kind() != Runtime::kPodman || ask({"pull", "--quiet", reference}).status.ok())
      return reference.substr(name.size() + 1);
  }
  return "";
}

std::string ImageClient::push(const std::string& id, const std::string& tagged) const {
  run({"tag", id, tagged}, "name the image " + tagged);
  const ScratchFolder scratch(fs::temp_directory_path() / "paceline-push-");
  const fs::path noted = scratch.path() / "digest";
  const bool is_podman = kind() == Runtime::kPodman;
  run(is_podman ? Words{"push", "--digestfile", noted, tagged} : Words{"push", tagged}, "push " + tagged);
  std::string digest =
      is_podman ? std::string(trim(read_file(noted))) : digest_in(without_tag(tagged), inspect(tagged));
  if (digest.empty()) throw RunError(runtime_.program + " pushed " + tagged + " but tells no digest for it");
  return digest;
}

void ImageClient::log_in(const std::string& registry, const std::string& user,
                         const std::string& password) const {
  constexpr double kPatienceSeconds = 120;
  constexpr std::size_t kPipeBytes = 65536;
  if (password.size() > kPipeBytes) throw InputError("the registry's password is longer than 64 KiB");
  Pipe pipe = make_pipe();
  write_all(pipe.write.get(), password, "the password");
  pipe.write.close();
  Words words = {runtime_.program, "login", "--username", user, "--password-stdin"};
  if (!registry.empty()) words.insert(words.begin() + 2, registry);
  const Captured answer = run_captured({.arguments = words, .input = pipe.read.get()}, kPatienceSeconds);
  if (answer.status.ok()) return;
  throw RunError("cannot log in to " + (registry.empty() ? "Docker Hub" : registry) + ": " +
                 printable(trim(answer.err)));
}

void ImageClient::start_idle(const Job& job, const fs::path& trial_folder, const std::string& name) const {
  const Words usual = container_command(job, {.folder = trial_folder}, this_host(kind())).arguments;
  Words words = {"run", "--detach", "--tty", "--name=" + name, "--entrypoint=cat"};
  if (!job.container->workdir.empty()) words.push_back("--workdir=" + job.container->workdir);
  for (const auto& [variable, value] : job.env) {
    if (value.kind == Text::Kind::kLiteral) words.push_back("--env=" + variable + "=" + value.text);
  }
  // From after "PROGRAM run" to the image.
  for (auto word = usual.begin() + 2; word + 1 != usual.end(); ++word) {
    if (*word != "--rm" && !word->starts_with("--name=") && !word->starts_with("--entrypoint=") &&
        !word->starts_with("--label=paceline.job=")) {
      words.push_back(*word);
    }
  }
  ask({"rm", "--force", name});
  run(words, "start the container " + name);
}

}  // namespace paceline::launch
