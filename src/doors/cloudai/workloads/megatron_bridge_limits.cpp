#include "doors/cloudai/workloads/megatron_bridge_limits.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "doors/cloudai/files/schema.h"

namespace paceline::cloudai {
namespace {

using Names = std::vector<std::string>;

bool has_any(const Names& names, std::string_view wanted) {
  return std::ranges::any_of(split(wanted, ' '),
                             [&](std::string_view name) { return std::ranges::count(names, name) > 0; });
}

std::string graph_objection(const std::string& kind, const Names& scopes, const Names& recomputed) {
  if (!has_any({kind}, " none null local transformer_engine"))
    return "cuda_graph_impl is none, local or transformer_engine";
  if (kind == "local" && !scopes.empty() && scopes != Names{"full_iteration"})
    return "local CUDA graphs take only the scope full_iteration";
  const auto is_layer = [](const std::string& scope) {
    return has_any({scope}, "attn mlp moe moe_router moe_preprocess mamba");
  };
  if (kind == "transformer_engine" && !std::ranges::all_of(scopes, is_layer))
    return "Transformer Engine's CUDA graphs take only parts of a layer as their scope";
  if (has_any(scopes, "moe") && has_any(scopes, "moe_router"))
    return "the scopes moe and moe_router exclude each other";
  if (has_any(scopes, "moe_preprocess") && !has_any(scopes, "moe_router"))
    return "the scope moe_preprocess needs moe_router";
  for (const auto& [scope, modules] : {std::pair{"attn", "core_attn mla_up_proj"},
                                       {"mlp", "mlp"},
                                       {"moe", "moe_act moe shared_experts"},
                                       {"moe_router", "moe shared_experts"}}) {
    if (has_any(scopes, scope) && has_any(recomputed, modules))
      return std::string("the scope ") + scope + " cannot hold a recomputed module";
  }
  const bool covers_layer =
      has_any(scopes, "attn") && has_any(scopes, "mlp") && has_any(scopes, "moe moe_router");
  return covers_layer && has_any(recomputed, "layernorm")
             ? "a graph of the whole layer excludes recomputing layernorm"
             : "";
}

}  // namespace

Names comma_names(const Value& value) {
  std::string text = value.is_list() ? join(texts_of(value), ",") : value.text();
  std::erase_if(text, [](char c) { return std::string_view("[]'\" ").find(c) != std::string_view::npos; });
  Names names;
  for (const std::string_view name : split(text, ',')) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

std::string bridge_objection(const TestRun& run) {
  // Small enough that no product of four overflows.
  constexpr std::int64_t kLargest = 40'000;
  const auto size = [&](const char* key) {
    return std::clamp<std::int64_t>(run.argument(key).integer(), 1, kLargest);
  };
  const auto is_set = [&](const char* key) { return run.argument(key).integer() > 0; };
  const std::int64_t gpus = run.argument("num_gpus").integer();
  const std::int64_t pp = size("pp");
  const std::int64_t replica = size("tp") * pp * size("cp");
  if (gpus < replica || gpus % replica != 0) return "num_gpus is not a multiple of tp * pp * cp";
  const bool fsdp = is_set("use_megatron_fsdp");
  const std::int64_t optimizers = size("num_distributed_optimizer_instances");
  const std::int64_t batch =
      size("mb") * std::min(gpus / replica, kLargest * kLargest) * (fsdp ? optimizers : 1);
  if (is_set("mb") && is_set("gb") && run.argument("gb").integer() % batch != 0)
    return "gb is not a multiple of mb * dp";
  if (gpus % (size("et") * size("ep") * pp) != 0) return "num_gpus is not a multiple of et * ep * pp";
  if (optimizers > 1 && !fsdp) return "several optimizer instances need FSDP";

  const std::string kind = lowercase(trim(run.argument("cuda_graph_impl").text()));
  const Names scopes = comma_names(run.argument("cuda_graph_scope"));
  const bool graphs = !has_any({kind}, " none null") && !scopes.empty();
  if (fsdp && (graphs || pp * size("cp") * size("vp") > 1))
    return "FSDP needs pp = cp = vp = 1 and no CUDA graphs";
  if (is_set("activation_offload_layers") && (graphs || pp > 1))
    return "offloading excludes pp > 1 and CUDA graphs";
  if (graphs && is_set("moe_a2a_overlap")) return "CUDA graphs exclude moe_a2a_overlap";

  const std::string model =
      lowercase(run.argument("model_family_name").text() + run.argument("model_recipe_name").text());
  const std::set<std::pair<std::int64_t, std::int64_t>> layouts = {{1, 1}, {4, 1}, {8, 1}, {16, 1},
                                                                   {4, 2}, {8, 2}, {4, 4}};
  if (model.find("deepseek") != std::string::npos && model.find("v3") != std::string::npos &&
      !layouts.contains({pp, size("vp")}))
    return "DeepSeek v3 has no layout for this pp and vp";
  return graph_objection(kind, scopes, comma_names(run.argument("recompute_modules")));
}

}  // namespace paceline::cloudai
