#include "experiment/settings/image_build.h"

namespace paceline {

ImageBuild read_image_build(const Field& field) {
  const bool is_map = field.value().is_map();
  if (is_map) field.allow_only({"path", "context", "args", "stage"});
  ImageBuild build{(is_map ? field.at("path") : field).text()};
  if (build.path.empty()) field.fail("the path is empty");
  if (!is_map) return build;
  if (const auto context = field.find("context")) build.context = context->text();
  if (const auto stage = field.find("stage")) build.stage = stage->text();
  if (const auto args = field.find("args")) read_variables(*args, build.args);
  return build;
}

Value to_value(const ImageBuild& build) {
  Value value = Value::map({{"path", build.path}});
  if (!build.context.empty()) value.set("context", build.context);
  if (!build.args.empty()) value.set("args", to_value(build.args));
  if (!build.stage.empty()) value.set("stage", build.stage);
  return value;
}

}  // namespace paceline
