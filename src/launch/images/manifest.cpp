#include "launch/images/manifest.h"

#include "base/units.h"
#include "experiment/experiment_file.h"

namespace paceline::launch {
namespace {

constexpr int kFormat = 1;
constexpr const char* kKind = "manifest";

}  // namespace

Value manifest_value(const Experiment& experiment, const std::vector<PinnedImage>& images) {
  Value list = Value::list();
  for (const PinnedImage& image : images) {
    list.push(Value::map({{"source", image.source},
                          {"reference", image.reference},
                          {"id", image.id},
                          {"digest", image.digest.empty() ? Value() : Value(image.digest)},
                          {"cases", image.cases}}));
  }
  return Value::map({{"paceline", kKind},
                     {"format", kFormat},
                     {"built", format_utc(unix_seconds())},
                     {"images", list},
                     {"experiment", to_value(experiment)}});
}

Field experiment_in(const Field& root) {
  if (root.value()["paceline"] != Value(kKind)) return root;
  root.check_format(kFormat);
  return root.at("experiment");
}

}  // namespace paceline::launch
