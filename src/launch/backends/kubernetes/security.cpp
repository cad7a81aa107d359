#include "launch/backends/kubernetes/security.h"

#include "base/text.h"

namespace paceline::launch::kubernetes {
namespace {

/// Images with no user of their own commonly run under this number.
constexpr int kOtherUserId = 65532;

}  // namespace

Confinement Restrictions::confinement_of(const std::string& image) const {
  if (root_images_.contains(image)) return Confinement::kOtherUser;
  return is_enforced_ ? Confinement::kRestricted : Confinement::kNone;
}

std::string Restrictions::learn(const std::string& obstacle, const std::string& image, Confinement tried) {
  if (tried == Confinement::kNone && contains_any(obstacle, {"violates PodSecurity \"restricted"})) {
    is_enforced_ = true;
    return "the namespace admits only restricted pods, so the pods give up their privileges";
  }
  if (tried != Confinement::kOtherUser && contains_any(obstacle, {"has runAsNonRoot and image"})) {
    root_images_.insert(image);
    return "the pods may not run as root, and the image " + image +
           " gives no other user's number, so they run as user " + std::to_string(kOtherUserId);
  }
  return "";
}

Value confined_pod(Confinement confinement) {
  if (confinement == Confinement::kNone) return Value::map();
  Value context =
      Value::map({{"runAsNonRoot", true}, {"seccompProfile", Value::map({{"type", "RuntimeDefault"}})}});
  if (confinement == Confinement::kOtherUser)
    context.set("runAsUser", kOtherUserId).set("runAsGroup", kOtherUserId);
  return Value::map({{"securityContext", context}});
}

Value confined_container(Confinement confinement, bool has_helper_image) {
  if (confinement == Confinement::kNone) return Value::map();
  Value context = Value::map(
      {{"allowPrivilegeEscalation", false}, {"capabilities", Value::map({{"drop", Value::List{"ALL"}}})}});
  if (has_helper_image) context.set("runAsUser", kOtherUserId);
  Value fields = Value::map({{"securityContext", context}});
  // The image knows neither a home nor a name for this user, and caches need both.
  if (confinement == Confinement::kOtherUser) {
    fields.set("env", Value::List{Value::map({{"name", "HOME"}, {"value", "/tmp"}}),
                                  Value::map({{"name", "USER"}, {"value", "paceline"}})});
  }
  return fields;
}

std::string security_refusal(const std::string& obstacle) {
  const std::size_t start = obstacle.find("violates PodSecurity");
  if (start == std::string::npos) return "";
  std::string brief = "the namespace refuses the pods, each of which ";
  for (int depth = 0; const char c : obstacle.substr(start)) {
    if (c == '(' && depth++ == 0 && brief.ends_with(' ')) brief.pop_back();
    if (depth == 0) brief += c;
    if (c == ')' && depth > 0) --depth;
  }
  return brief;
}

}  // namespace paceline::launch::kubernetes
