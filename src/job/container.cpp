#include "job/container.h"

#include <algorithm>
#include <cctype>

#include "base/lists.h"
#include "base/text.h"

namespace paceline {
namespace {

std::string read_path_inside(const Field& field, std::string path) {
  if (!path.starts_with('/')) field.fail("a path inside the container must start with /");
  return path;
}

Mount read_mount(const Field& field) {
  if (field.value().is_map()) {
    field.allow_only({"source", "target", "read_only"});
    const std::string source = field.at("source").text();
    const auto target = field.find("target");
    const auto read_only = field.find("read_only");
    if (source.empty()) field.at("source").fail("the path is empty");
    return {source, read_path_inside(field, target ? target->text() : source),
            read_only && read_only->boolean()};
  }
  const std::string text = field.text();
  std::vector<std::string_view> parts = split(text, ':');
  const bool read_only = parts.size() > 1 && parts.back() == "ro";
  if (read_only || (parts.size() > 1 && parts.back() == "rw")) parts.pop_back();
  if (parts.size() > 2 || parts.front().empty())
    field.fail("expected SOURCE[:TARGET][:ro], or a map of source, target and read_only");
  return {std::string(parts.front()), read_path_inside(field, std::string(parts.back())), read_only};
}

std::string read_size(const Field& field) {
  std::string size = lowercase(field.text());
  const std::size_t unit = std::min(size.find_first_not_of("0123456789"), size.size());
  const std::vector<std::string> units = {"",   "k",  "m",  "g",   "kb",  "mb", "gb",
                                          "ki", "mi", "gi", "kib", "mib", "gib"};
  if (unit == 0 || std::ranges::count(units, size.substr(unit)) == 0)
    field.fail("expected a size such as 512m or 16g");
  return size.substr(0, unit + 1);
}

}  // namespace

std::string read_image_name(const Field& field) {
  std::string name = field.text();
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (trim(name).empty() || name.starts_with('-') || std::ranges::any_of(name, is_control))
    field.fail("expected the name of an image, such as rocm/pytorch:latest");
  return name;
}

void read_container_keys(const Field& map, Container& container) {
  map.allow_only({"runtime", "pull", "mounts", "workdir", "as_root", "network", "shm_size", "capabilities",
                  "options", "gpus", "archive"});
  if (const auto runtime = map.find("runtime")) container.runtime = kRuntimeNames.read(*runtime);
  if (const auto pull = map.find("pull")) container.pull = kPullNames.read(*pull);
  if (const auto mounts = map.find("mounts")) container.mounts = mapped(mounts->items(), read_mount);
  if (const auto workdir = map.find("workdir"))
    container.workdir = read_path_inside(*workdir, workdir->text());
  if (const auto as_root = map.find("as_root")) container.as_root = as_root->boolean();
  if (const auto network = map.find("network")) container.network = network->text();
  if (const auto size = map.find("shm_size")) container.shm_size = read_size(*size);
  if (const auto capabilities = map.find("capabilities")) container.capabilities = capabilities->texts();
  if (const auto options = map.find("options")) container.options = options->texts();
  if (const auto gpus = map.find("gpus"))
    container.gpus = mapped(gpus->items(), [](const Field& item) { return item.small_integer(); });
  if (const auto archive = map.find("archive")) container.archive = archive->text();
}

Value container_keys_value(const Container& container) {
  const Container defaults;
  Value value = Value::map();
  const auto add = [&](const char* key, auto member, const Value& written) {
    if (container.*member != defaults.*member) value.set(key, written);
  };
  Value mounts = Value::list();
  for (const auto& [source, target, read_only] : container.mounts)
    mounts.push(Value::map({{"source", source}, {"target", target}, {"read_only", read_only}}));
  add("runtime", &Container::runtime, name_of(container.runtime));
  add("pull", &Container::pull, kPullNames[container.pull]);
  add("mounts", &Container::mounts, mounts);
  add("workdir", &Container::workdir, container.workdir);
  add("as_root", &Container::as_root, container.as_root);
  add("network", &Container::network, container.network);
  add("shm_size", &Container::shm_size, container.shm_size);
  add("capabilities", &Container::capabilities, container.capabilities);
  add("options", &Container::options, container.options);
  add("gpus", &Container::gpus, container.gpus);
  add("archive", &Container::archive, container.archive);
  return value;
}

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
  return without_empty({{"path", build.path},
                        {"context", build.context},
                        {"args", to_value(build.args)},
                        {"stage", build.stage}});
}

}  // namespace paceline
