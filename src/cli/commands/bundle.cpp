#include "report/bundle/bundle.h"

#include <fmt/core.h>

#include "base/command.h"
#include "base/errors.h"
#include "base/text.h"
#include "engine/run_folder.h"

namespace paceline::cli {
namespace {

int bundle(const Arguments& arguments) {
  const fs::path folder = *arguments.value("DIR");
  if (!fs::is_directory(folder)) throw InputError(folder.string() + " is not a folder");
  report::BundleRequest request{
      .folder = folder,
      .ticket = engine::folder_name(fs::canonical(folder).filename()),
      .rules = {comma_items(arguments.values("--scrub-env")), arguments.has("--scrub-paths"),
                arguments.has("--scrub-addresses")}};
  if (const auto output = arguments.value("--output")) request.output = *output;
  const report::BundleSummary summary = *report::write_bundle(request);
  fmt::print(stderr, "{}", describe(summary));
  fmt::print("{}\n", summary.path.string());
  return kExitGood;
}

}  // namespace

Command bundle_command() {
  return {.name = "bundle",
          .summary = "Pack a run for a vendor's ticket, with secrets removed",
          .options = {{"DIR", "", "The folder of a run, or of `attach --out`", true},
                      {"-o,--out,--output", "PATH",
                       "The archive, or a folder for it (default: NAME-TIME.tar.gz here)"},
                      {"--scrub-env", "GLOB,...", "More variables to treat as secret, such as 'AWS_*'", false,
                       true},
                      {"--scrub-paths", "", "Also replace absolute paths"},
                      {"--scrub-addresses", "", "Also replace IP addresses"}},
          .footer = "Prints the archive's path.",
          .run = bundle};
}

}  // namespace paceline::cli
