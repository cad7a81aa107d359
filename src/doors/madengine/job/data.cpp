#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "doors/madengine/job/model_job.h"
#include "rendezvous/sockets.h"

namespace paceline::madengine {
namespace {

/// A Provision adds the step or the mount by which one provider supplies one data set of data.json.
struct Provision {
  const Request& request;
  ModelJob& model;
  const std::string& name;
  const Value& settings;
  std::string home;
  std::string path = settings["path"].text();

  /// Returns false, and leaves the job unchanged, when the provider is not available.
  bool add(std::string_view provider, std::set<fs::path>& shipped) {
    if (path.empty()) return false;
    if (provider == "local") return add_local();
    if (provider == "nas") return add_nas();
    if (provider != "custom") return add_s3(provider == "minio");
    if (!fs::is_regular_file(path)) return false;
    shipped.insert(path);
    add_mirror();
    return add_step(1200, script_line((fs::path(kWorkspace) / path).string(), settings["args"].text()));
  }

  bool add_step(int seconds, const std::string& line, Variables variables = {}) {
    model.job().before.push_back(
        {.name = "data" + std::to_string(listed(model.record.columns["data_provider_type"]).size() + 1),
         .command = node_command({"before", "fetch", home, std::to_string(seconds), line}),
         .env = std::move(variables)});
    return true;
  }

  bool add_local() {
    if (!model.deployment.settings["data_pvc"].text().empty()) return add_step(0, "");
    // Another machine's folders cannot be seen from here, and a pod says so if it lacks this one.
    if (model.deployment.kind != Deployment::Kind::kKubernetes && !fs::exists(path)) return false;
    model.job().container.mounts.push_back({fs::absolute(path), home, !is_on(settings["readwrite"], false)});
    return add_step(0, "");
  }

  bool add_mirror() {
    const std::string mirror =
        first_of({request.flags.mirror, request.context["shared_data"], settings["mirrorlocal"]}).text();
    if (mirror.empty() || model.deployment.kind == Deployment::Kind::kKubernetes) return false;
    if (!fs::is_directory(mirror)) throw ModelError("there is no folder " + mirror + " to mirror data in");
    // The runtime makes the folder.
    model.job().container.options.push_back("--volume=" + (fs::absolute(mirror) / name).string() + ":" +
                                            home);
    return true;
  }

  bool answers(const std::string& host, const std::string& port) const {
    constexpr double kPatienceSeconds = 10;
    std::string why_not;
    return !request.site.may_ask ||
           rendezvous::try_to_connect(host, whole_number(port).value_or(0), kPatienceSeconds, why_not)
               .is_open();
  }

  bool endpoint_answers(const std::string& url) const {
    const std::size_t scheme = url.find("://");
    std::string host = url.substr(scheme == std::string::npos ? 0 : scheme + 3);
    host.resize(std::min(host.find('/'), host.size()));
    const std::size_t colon = host.rfind(':');
    const std::string usual_port = url.starts_with("http:") ? "80" : "443";
    return !host.empty() &&
           answers(host.substr(0, colon), colon == std::string::npos ? usual_port : host.substr(colon + 1));
  }

  bool add_s3(bool is_minio) {
    const Value& account = request.credentials[is_minio ? "MAD_MINIO" : "MAD_AWS_S3"];
    const std::string endpoint =
        is_minio ? first_of({account["MINIO_ENDPOINT"], account["AWS_ENDPOINT_URL_S3"]}).text()
                 : environment_variable("AWS_ENDPOINT_URL_S3").value_or("https://s3.us-east-2.amazonaws.com");
    if (!endpoint_answers(endpoint)) return false;
    Variables variables = {{"AWS_ENDPOINT_URL_S3", endpoint}};
    if (!account["USERNAME"].text().empty()) {
      variables.push_back(model.secret("AWS_ACCESS_KEY_ID", account["USERNAME"].text()));
      variables.push_back(model.secret("AWS_SECRET_ACCESS_KEY", account["PASSWORD"].text()));
    }
    add_mirror();
    const std::string where = is_minio ? "--endpoint-url " + shell_quote(endpoint) : "--region=us-east-2";
    return add_step(3600, "aws " + where + " " + shell_command({"s3", "sync", path, home}), variables);
  }

  bool add_nas() {
    for (const Value& node : request.credentials["NAS_NODES"].items()) {
      const std::string port = first_of({node["PORT"], 22}).text();
      if (!answers(node["HOST"].text(), port)) continue;
      // A pod has no FUSE.
      const bool copies = add_mirror() || model.deployment.kind == Deployment::Kind::kKubernetes;
      if (!copies) model.job().container.options.emplace_back("--device=/dev/fuse");
      return add_step(copies ? 2400 : 120,
                      "cd / && " + typed_form(node_command({"nas", copies ? "rsync" : "sshfs", path, home})),
                      {{"PACELINE_NAS_HOST", node["HOST"].text()},
                       {"PACELINE_NAS_PORT", port},
                       {"PACELINE_NAS_USER", node["USERNAME"].text()},
                       model.secret("PACELINE_NAS_PASSWORD", node["PASSWORD"].text())});
    }
    return false;
  }
};

/// The files are a part of the stored experiment, which may be 8 MiB.
constexpr std::size_t kMostBytes = 4 * kMebibyte;

std::set<fs::path> files_below(const std::set<fs::path>& paths) {
  std::set<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      if (fs::exists(path)) files.insert(path.lexically_normal());
      continue;
    }
    for (fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink), end;
         entry != end; ++entry) {
      const std::string name = entry->path().filename();
      if (is_among(name, ".git __pycache__ paceline-runs credential.json")) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file()) {
        files.insert(entry->path().lexically_normal());
      }
    }
  }
  return files;
}

}  // namespace

void add_data(const Request& request, ModelJob& model, std::set<fs::path>& shipped) {
  const std::vector<std::string> providers = {"custom", "local", "minio", "nas", "aws"};
  const std::vector<std::string> names = listed(request.build.card["data"]);
  const std::string& file = request.flags.data_config;
  const bool has_file = fs::exists(file) || file != RunFlags{}.data_config;
  if (names.empty() || (!has_file && request.context.find("data") == nullptr)) return;
  const Value sources = merged(has_file ? read_json_file(file) : Value::map(), request.context["data"]);
  const bool in_pod = model.deployment.kind == Deployment::Kind::kKubernetes;
  std::vector<std::string> homes;
  std::vector<std::string> used;
  int tried = 0;
  for (const std::string& name : names) {
    const auto source = Field(sources, file).find(name);
    if (!source) throw ModelError("its data \"" + printable(name) + "\" is not in " + file);
    for (const Field& entry : source->entries()) {
      if (std::ranges::count(providers, entry.key()) == 0)
        request.warn(entry.place() + ": this provider is not supported" +
                     did_you_mean(entry.key(), providers));
    }
    const auto provides = [&](const std::string& provider) {
      const auto settings = source->find(provider);
      if (!settings) return false;
      settings->at("path").text();
      std::string home =
          first_of({settings->value()["home"], "/data_dlm"}).text() + "_" + std::to_string(tried++);
      if (in_pod) home = kDataVolume + (names.size() == 1 ? "" : "/" + name);
      if (!Provision{request, model, name, settings->value(), home}.add(provider, shipped)) return false;
      homes.push_back(home);
      used.push_back(provider);
      model.record.columns.set("data_provider_type", join(used, ","));
      return true;
    };
    if (!std::ranges::any_of(providers, provides) && !source->entries().empty())
      request.warn("no provider of the data \"" + printable(name) + "\" is available");
  }
  model.set_variable("MAD_DATANAME", join(names, ","));
  if (!homes.empty()) model.set_variable("MAD_DATAHOME", join(homes, ","));
}

void ship_files(const std::set<fs::path>& paths, ModelJob& model, const Warn& warn) {
  std::map<std::string, std::string>& files = model.job().files;
  std::string script;
  std::vector<std::string> left_out;
  std::size_t bytes = 0;
  for (const fs::path& path : files_below(paths)) {
    const bool is_huge = fs::file_size(path) > kMostBytes;
    std::string content = is_huge ? "" : read_file(path);
    if (is_huge || content.find('\0') != std::string::npos || valid_utf8(content) != content) {
      left_out.push_back(path);
      continue;
    }
    bytes += content.size();
    if (bytes > kMostBytes) {
      throw ModelError("its scripts are more than the " + format_bytes(kMostBytes) +
                       " that can be sent to a pod; put the rest in the image");
    }
    const bool is_program = (fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none;
    const std::string name = "mad-file-" + std::to_string(files.size());
    files[name] = std::move(content);
    script += shell_command({"put", name, path, is_program ? "755" : "644"}) + "\n";
  }
  files["mad-shipped.sh"] = script;
  if (!left_out.empty())
    warn("a pod gets only text files of up to 4 MiB, so not " + shortened(join(left_out, ", "), 300));
}

}  // namespace paceline::madengine
