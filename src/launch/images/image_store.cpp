#include "launch/images/image_store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <set>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "launch/backends/client.h"

namespace paceline::launch {
namespace {

using Runtime = Container::Runtime;
using Words = std::vector<std::string>;

/// Hands each line of `input` to the store's `output`, and returns the last that has text.
std::string pass_lines(int input, const ImageStore& store) {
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
      store.output(line);
      last = trim(line);
    }
    pending.erase(0, end);
  }
  return last;
}

/// Runs a command that must succeed. `what` completes the message "cannot ...".
void run_client(const ImageStore& store, Words words, const std::string& what, Environment variables = {},
                const fs::path& directory = {}) {
  const std::string program = client_of(store).program;
  words.insert(words.begin(), program);
  const Descriptor no_input = open_to_read("/dev/null");
  Pipe pipe = make_pipe();
  const int printed = store.output ? pipe.write.get() : STDERR_FILENO;
  const pid_t child = spawn({.arguments = std::move(words),
                             .environment = std::move(variables),
                             .directory = directory,
                             .input = no_input.get(),
                             .output = printed,
                             .errors = store.output ? printed : -1,
                             .dies_with_parent = true});
  pipe.write.close();
  const std::string last = store.output ? pass_lines(pipe.read.get(), store) : "";
  const ExitStatus status = wait_for(child);
  if (status.ok()) return;
  throw RunError("cannot " + what + ": " + program + " " + status.describe() +
                 (last.empty() ? "" : ": " + printable(last)));
}

/// Runs a command that may fail.
Captured ask_client(const ImageStore& store, Words words, double seconds = 300) {
  words.insert(words.begin(), client_of(store).program);
  return run_captured({.arguments = std::move(words)}, seconds);
}

Words login_command(const std::string& program, const RegistryAccount& account) {
  Words words = {program, "login", "--username", account.user, "--password-stdin"};
  if (!account.host.empty()) words.insert(words.begin() + 2, account.host);
  return words;
}

}  // namespace

agent::ContainerRuntime client_of(const ImageStore& store) {
  const bool is_named = store.runtime == Runtime::kDocker || store.runtime == Runtime::kPodman;
  agent::ContainerRuntime client = agent::find_runtime(is_named ? store.runtime : Runtime::kAuto);
  if (client.kind == Runtime::kApptainer)
    throw RunError("building an image needs docker or podman" + client.passed_over);
  return client;
}

Words build_arguments(const ImageRecipe& recipe) {
  Words words = {"build"};
  if (!recipe.use_cache) words.emplace_back("--no-cache");
  words.insert(words.end(), recipe.options.begin(), recipe.options.end());
  if (!recipe.name.empty()) words.insert(words.end(), {"-t", recipe.name});
  if (recipe.pulls_bases) words.emplace_back("--pull");
  words.insert(words.end(), {"-f", recipe.dockerfile});
  for (const auto& [name, value] : recipe.arguments)
    words.insert(words.end(),
                 {"--build-arg", recipe.secrets.contains(name) ? name : join({name, value}, "=")});
  words.push_back(recipe.context);
  return words;
}

void build_image(const ImageStore& store, const ImageRecipe& recipe) {
  const std::string dockerfile = (recipe.directory / recipe.dockerfile).lexically_normal();
  run_client(store, build_arguments(recipe), "build " + dockerfile, recipe.secrets, recipe.directory);
}

Experiment remote_build(const ImageRecipe& recipe, const std::string& pushed_as,
                        const RegistryAccount& account, Target target) {
  constexpr const char* kPassword = "PACELINE_REGISTRY_PASSWORD";
  Experiment experiment{.name = "build-" + recipe.name,
                        .cases = {{.name = "build", .place = recipe.dockerfile}},
                        .target = std::move(target),
                        .secrets = recipe.secrets};
  std::string script = "#!/bin/bash\nset -e\nexec 2>&1\n";
  if (!account.password.empty()) {
    experiment.secrets[kPassword] = account.password;
    script += fmt::format("printenv {} | {}\n", kPassword, shell_command(login_command("docker", account)));
  }
  for (const Words& words :
       {build_arguments(recipe), Words{"tag", recipe.name, pushed_as}, Words{"push", pushed_as}})
    script += "docker " + shell_command(words) + "\n";
  JobSpec& job = experiment.cases.front().job;
  job.command = {"bash", "-c", script};
  for (const auto& secret : experiment.secrets)
    job.env.push_back({secret.first, {Text::Kind::kSecret, secret.first}});
  return experiment;
}

Value inspect_image(const ImageStore& store, const std::string& image) {
  const Captured answer = ask_client(store, {"image", "inspect", image});
  return answer.status.ok() ? parse_json(answer.out, client_of(store).program + " image inspect")[0]
                            : Value();
}

bool is_only_here(const ImageStore& store, const std::string& image) {
  constexpr double kPullSeconds = 7200;
  return !inspect_image(store, image).is_null() &&
         !ask_client(store, {"pull", "--quiet", image}, kPullSeconds).status.ok();
}

std::string digest_in(const ImageStore& store, const std::string& repository, const std::string& image) {
  const Value description = inspect_image(store, image);
  for (const Value& item : description["RepoDigests"].items()) {
    const std::string reference = item.text();
    const std::string name = agent::without_tag(reference);
    // The runtimes spell Docker Hub's names in short or in full.
    const bool matches =
        name.ends_with("/" + repository) || repository.ends_with("/" + name) || name == repository;
    if (!matches || name.starts_with("localhost/")) continue;
    // Podman also lists the digests of its own copies, which no registry knows.
    if (client_of(store).kind != Runtime::kPodman ||
        ask_client(store, {"pull", "--quiet", reference}).status.ok())
      return reference.substr(name.size() + 1);
  }
  return "";
}

std::string manifest_digest(const ImageStore& store, const std::string& image) {
  constexpr double kPatienceSeconds = 30;
  const std::string text = ask_client(store, {"manifest", "inspect", image}, kPatienceSeconds).out;
  const std::size_t start = text.find("sha256:");
  return start == std::string::npos ? "" : text.substr(start, text.find('"', start) - start);
}

void log_in(const ImageStore& store, const RegistryAccount& account) {
  static std::set<std::string> done;
  if (account.password.empty() || done.contains(account.host)) return;
  const Captured answer = ask_with_input(login_command(client_of(store).program, account), account.password);
  if (!answer.status.ok()) {
    throw RunError("cannot log in to " + (account.host.empty() ? "Docker Hub" : account.host) + ": " +
                   printable(trim(answer.err)));
  }
  done.insert(account.host);
}

void pull_image(const ImageStore& store, const std::string& image, const RegistryAccount& account) {
  log_in(store, account);
  run_client(store, {"pull", image}, "pull " + image);
}

void tag_image(const ImageStore& store, const std::string& image, const std::string& name) {
  run_client(store, {"tag", image, name}, "name the image " + name);
}

void rename_image(const ImageStore& store, const std::string& old_name, const std::string& name) {
  tag_image(store, old_name, name);
  // An image that has another name only loses this one.
  ask_client(store, {"rmi", old_name});
}

std::string push_image(const ImageStore& store, const std::string& image, const std::string& pushed_as) {
  tag_image(store, image, pushed_as);
  const ScratchFolder scratch(fs::temp_directory_path() / "paceline-push-");
  const fs::path noted = scratch.path() / "digest";
  const bool is_podman = client_of(store).kind == Runtime::kPodman;
  run_client(store, is_podman ? Words{"push", "--digestfile", noted, pushed_as} : Words{"push", pushed_as},
             "push " + pushed_as);
  return is_podman ? std::string(trim(read_file(noted)))
                   : digest_in(store, agent::without_tag(pushed_as), pushed_as);
}

void provide_image(const ImageStore& store, const std::string& image, const fs::path& archive,
                   const std::function<void()>& obtain) {
  if (inspect_image(store, image).is_null()) {
    if (fs::exists(archive))
      return run_client(store, {"load", "--input", archive}, "load " + archive.string());
    obtain();
  }
  if (archive.empty() || fs::exists(archive)) return;
  make_directories(archive.parent_path());
  const ScratchFolder draft(archive.string() + ".");
  run_client(store, {"save", "--output", draft.path() / "image.tar", image}, "save " + image);
  fs::rename(draft.path() / "image.tar", archive);
}

void start_idle_container(const ImageStore& store, const Job& job, const fs::path& trial_folder,
                          const std::string& name) {
  const Words usual =
      agent::container_command(job, {.folder = trial_folder}, agent::this_host(client_of(store).kind))
          .arguments;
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
  ask_client(store, {"rm", "--force", name});
  run_client(store, words, "start the container " + name);
}

}  // namespace paceline::launch
