#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/command/build.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/command/model_run.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/secrets.h"
#include "doors/madengine/results/perf_rows.h"
#include "driver/driver.h"

namespace paceline::madengine {
namespace {

RunFlags run_flags(const Arguments& arguments) {
  const std::int64_t timeout =
      arguments.integer("--timeout", -1, std::numeric_limits<int>::max()).value_or(-1);
  return {.timeout = timeout < 0 ? std::nullopt : std::optional(static_cast<int>(timeout)),
          .keep_model_dir = arguments.has("--keep-model-dir") || arguments.has("--keep-alive"),
          .skip_model_run = arguments.has("--skip-model-run"),
          .disable_skip_gpu_arch = arguments.has("--disable-skip-gpu-arch"),
          .data_config = arguments.value("--data-config").value_or(RunFlags{}.data_config),
          .tools_config = arguments.value("--tools-config"),
          .mirror = arguments.value("--force-mirror-local").value_or(""),
          .output = arguments.value("--output").value_or("perf.csv"),
          .registry = arguments.value("--registry").value_or(""),
          .keep_alive = arguments.has("--keep-alive"),
          .is_live = arguments.has("--live-output")};
}

/// Whether the card's `skip_gpu_arch` names this architecture.
bool skips_architecture(const Value& card, const std::string& architecture) {
  constexpr std::string_view kMaker = "NVIDIA ";
  const std::string model = architecture.starts_with(kMaker) ? architecture.substr(kMaker.size()) : "";
  const std::string name = model.empty() ? architecture : model.substr(0, model.find_first_of("- "));
  return std::ranges::count(listed(card["skip_gpu_arch"]), name) > 0;
}

/// What the context says of this machine, else what was found. Empty without a GPU.
std::string architecture_here(const Value& context, const Site& site) {
  const bool has_model = site.gpus.count > 0 && !site.gpus.models.empty();
  return first_of({context["docker_env_vars"]["MAD_SYSTEM_GPU_ARCHITECTURE"],
                   has_model ? site.gpus.models[0] : ""})
      .text();
}

/// Empty when the image suits this machine's GPUs, or there are none.
std::string why_unsuited(const Request& request) {
  const std::string vendor = first_of({request.context["docker_env_vars"]["MAD_GPU_VENDOR"],
                                       request.site.gpus.count > 0 ? request.site.gpus.vendor : ""})
                                 .text();
  const std::string built_for = request.build.image["gpu_vendor"].text();
  if (!vendor.empty() && !built_for.empty() && uppercase(vendor) != uppercase(built_for))
    return "its image is for " + built_for + " GPUs, and this machine has " + uppercase(vendor) + "'s";
  const std::string here = architecture_here(request.context, request.site);
  const std::string wanted = request.build.image["gpu_architecture"].text();
  const bool differs =
      here.starts_with("gfx") && wanted.starts_with("gfx") && wanted.find(here) == std::string::npos;
  return differs ? "its image is for " + wanted + ", and this machine has " + here : "";
}

/// A Session is one call of `madengine run`, which takes each model of a manifest in turn.
class Session {
 public:
  explicit Session(const Arguments& arguments)
      : arguments_(arguments),
        flags_(run_flags(arguments)),
        is_dry_(arguments.has("--dry-run")),
        site_{.gpus = agent::find_gpus(current_environment()), .may_ask = !is_dry_} {}

  int run() {
    const Value given = mad_context(arguments_);
    const std::vector<std::string> tags = comma_items(arguments_.values("--tags"));
    const auto file = arguments_.value("--manifest-file");
    if (tags.empty() && !file) throw InputError("nothing to run: give --tags or --manifest-file");
    if (!is_dry_) copy_model_dir();
    credentials_ = read_credentials();
    if (!is_dry_) rows_before_ = check_result_files({.perf_csv = flags_.output});
    if (file && (tags.empty() || fs::exists(*file))) {
      manifest_ = read_manifest(*file, given, warn_once);
      use_named_image();
      check_models(manifest_);
      return is_dry_ ? show_jobs() : finish(run_models());
    }
    if (file) warn_once("there is no " + *file + ", so the models are built first");
    return build_and_run(tags, given);
  }

 private:
  void use_named_image() {
    const Value image = manifest_.context["MAD_CONTAINER_IMAGE"];
    if (image.text().empty()) return;
    read_image_name(Field(image, "MAD_CONTAINER_IMAGE"));
    for (Build& build : manifest_.builds)
      build.image = Value::map({{"docker_image", image}, {"local_image", true}});
  }

  int build_and_run(const std::vector<std::string>& tags, Value context) {
    const bool is_here = deployment_kind({}, context) == Deployment::Kind::kLocal;
    if (is_here && site_.gpus.count > 0 && !site_.gpus.vendor.empty())
      context = merged(Value::map({{"gpu_vendor", uppercase(site_.gpus.vendor)}}), context);
    if (const std::string architecture = architecture_here(context, site_); is_here && !architecture.empty())
      context.set("docker_build_arg", merged(Value::map({{"MAD_SYSTEM_GPU_ARCHITECTURE", architecture}}),
                                             context["docker_build_arg"]));
    const std::vector<Value> cards = CardIndex(warn_once).select(tags);
    // A build may take an hour, after which it is late to learn of a misspelt tool.
    Manifest unbuilt{.context = context};
    for (const Value& card : cards) unbuilt.builds.push_back({"image", Value::map(), card});
    check_models(unbuilt);

    MadBuilder builder(context, {.registry = flags_.registry,
                                 .use_cache = !arguments_.has("--clean-docker-cache"),
                                 .is_live = flags_.is_live,
                                 .is_dry = is_dry_});
    builder.add(cards);
    flags_.builds_first = true;
    manifest_ = builder.manifest();
    if (!is_dry_)
      write_json(arguments_.value("--manifest-output").value_or("build_manifest.json"),
                 to_document(manifest_, warn_once));
    int status = is_dry_ ? show_jobs() : manifest_.builds.empty() ? kMadBuildFailed : run_models();
    if (status == kExitGood && builder.has_failures())
      status = manifest_.builds.empty() ? kMadBuildFailed : kMadFailure;
    return is_dry_ ? status : finish(status);
  }

  /// Throws InputError for settings with which some model could never run.
  void check_models(const Manifest& manifest) const {
    const Site unasked{.gpus = site_.gpus};
    for (const Build& build : manifest.builds) {
      check_card_settings(build.card, warn_once);
      try {
        driver::check(make_model_job({build, manifest.context, credentials_, flags_, unasked}).experiment);
      } catch (const ModelError&) {
        // It fails alone, when its turn comes.
        continue;
      }
    }
  }

  int show_jobs() {
    int status = kExitGood;
    for (const Build& build : manifest_.builds) {
      try {
        const Request request{build, manifest_.context, credentials_, flags_, site_, warn_once};
        fmt::print("{}", driver::describe_plan(make_model_job(request).experiment));
      } catch (const ModelError& error) {
        fmt::print(stderr, "madengine: {}: {}\n", printable(build.card["name"].text()), error.what());
        status = kMadRunFailed;
      }
    }
    return status;
  }

  std::optional<ModelReport> report_on(const Request& request, bool is_local) {
    const std::string architecture = architecture_here(request.context, site_);
    if (is_local && !flags_.disable_skip_gpu_arch && skips_architecture(request.build.card, architecture))
      return report_without_trial(request, kSkipped, "its skip_gpu_arch names " + architecture, architecture);
    if (is_local && site_.gpus.count == 0) warn_once("this machine has no GPU, so models run on the CPU");
    if (!is_local && (flags_.keep_model_dir || flags_.skip_model_run))
      warn_once("--keep-alive, --keep-model-dir and --skip-model-run have no effect on a cluster");
    // Of two runs in one repository, the second works in a copy.
    const Descriptor lock = lock_workspace();
    site_.is_alone = lock.is_open();
    try {
      return run_model(request, make_model_job(request));
    } catch (const ModelError& error) {
      return report_without_trial(request, kFailure, error.what());
    }
  }

  int run_models() {
    for (const Build& build : manifest_.builds) {
      const Request request{build, manifest_.context, credentials_, flags_, site_, warn_once};
      const std::string name = printable(build.card["name"].text());
      const bool is_local = deployment_kind(build.card, manifest_.context) == Deployment::Kind::kLocal;
      if (const std::string reason = is_local ? why_unsuited(request) : ""; !reason.empty()) {
        fmt::print(stderr, "{} is left out: {}\n", name, reason);
        continue;
      }
      fmt::print(stderr, "Running {} in {}\n", name, printable(image_of(build)));
      const std::optional<ModelReport> report = report_on(request, is_local);
      if (!report) return kMadFailure;
      add_to_summary(build, *report);
    }
    if (successful_.items().empty() && failed_.items().empty()) {
      fmt::print(stderr, "madengine: no image of the manifest suits this machine\n");
      return kMadRunFailed;
    }
    fmt::print("\n{}", table_.to_text());
    return failed_.items().empty() ? kExitGood : kMadRunFailed;
  }

  void add_to_summary(const Build& build, const ModelReport& report) {
    const std::string name = printable(build.card["name"].text());
    Value entry =
        Value::map({{"model", build.card["name"]}, {"image", build.key}, {"status", report.status}});
    if (report.status == kFailure) {
      failed_.push(entry.set("error", report.error));
    } else {
      successful_.push(
          entry.set("performance", first_of({report.performance})).set("duration", report.duration));
    }
    if (report.rows.empty()) table_.add_row({name, report.status, "", ""});
    for (const PerfRow& row : report.rows)
      table_.add_row({row["model"], row["status"], row["performance"], row["metric"]});
    if (!is_on(manifest_.context["skip_perf_collection"], false)) rows_added_ += report.rows.size();
  }

  int finish(int status) const {
    if (arguments_.has("--cleanup-perf")) remove_entry_files({});
    const auto file = arguments_.value("--summary-output");
    const Value runs = Value::map({{"successful_runs", successful_},
                                   {"failed_runs", failed_},
                                   {"total_runs", successful_.items().size() + failed_.items().size()},
                                   {"session_start_row", rows_before_},
                                   {"session_row_count", rows_added_}});
    const Value whole = Value::map(
        {{"build_phase", manifest_.summary}, {"run_phase", runs}, {"overall_success", status == kExitGood}});
    if (file) write_json(*file, manifest_.summary.is_null() ? runs : whole);
    return status;
  }

  const Arguments& arguments_;
  RunFlags flags_;
  bool is_dry_;
  Site site_;
  Value credentials_;
  Manifest manifest_;
  Value successful_ = Value::list();
  Value failed_ = Value::list();
  Table table_{{"Model", "Status", ">Performance", "Metric"}};
  std::size_t rows_before_ = 0;
  std::size_t rows_added_ = 0;
};

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run a manifest's models, or build and run those that tags select",
          .options = with_shared_options(
              {{"-m,--manifest-file", "FILE", "Run this; --tags is used only if it does not exist"},
               {"--timeout", "SECONDS", "0 is none; -1 is the card's, or else 7200"},
               {"-o,--output", "FILE", "Default: perf.csv"},
               {"--manifest-output", "FILE", "With --tags; default: build_manifest.json"},
               {"--keep-alive", "", "Leave a container with the model's image and folders"},
               {"--keep-model-dir", "", "Keep the model's folder"},
               {"--skip-model-run", "", "Do everything but run the model's script"},
               {"--data-config", "FILE", "Default: data.json"},
               {"--tools-config", "FILE", "Tools that replace the built-in ones or add to them"},
               {"--force-mirror-local", "DIR", "Keep fetched data in this folder"},
               {"--disable-skip-gpu-arch", "", "Ignore the cards' skip_gpu_arch"},
               {"--ignore-deprecated", "", "Accepted, without effect"},
               {"--sys-env-details", "", "Accepted, without effect"},
               {"--cleanup-perf", "", "Delete the perf_entry files afterwards"},
               {"--dry-run", "", "Show the job scripts or manifests; build, start and write nothing"}}),
          .run = [](const Arguments& arguments) { return Session(arguments).run(); }};
}

}  // namespace paceline::madengine
