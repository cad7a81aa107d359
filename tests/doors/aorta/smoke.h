#pragma once

#include "driver/runs.h"

namespace paceline::testing {

inline constexpr const char* kRaceRecipe = R"(
schema_version: 1
ticket: T/1
workload: race
trials: 2
steps: 3
save_logs: true
workload_config: {mode: fsdp, warmup_iterations: 1, verify_iterations: 3, simulate_compute: false, gemm_layers: 2, h2d_tensor_size: 100}
cells:
  - {name: xnack-local, mitigations: [xnack], environment: local}
  - {name: baseline-local, mitigations: [none], environment: local}
)";

class Aorta : public Runs {
 protected:
  static fs::path stub() { return build_dir() / "bin/aorta"; }

  Ran aorta(std::vector<std::string> arguments, const Environment& variables = {}) const {
    arguments.insert(arguments.begin(), stub());
    return run(arguments, variables, dir_.path());
  }

  /// From the last line that aorta prints.
  fs::path folder_of(const Ran& ran) const {
    return dir_ / trim(std::string_view(ran.out).substr(ran.out.rfind(" to ") + 4));
  }

  void expect_passing_matrix(const Ran& ran, std::size_t cells) const {
    ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
    const Value matrix = read_json(folder_of(ran) / "matrix.json");
    for (const auto key : split("schema_version workload ticket trials_per_cell steps_per_trial "
                                "run_timestamp baseline_cell confound stop_after warnings recipe_source",
                                ' ')) {
      EXPECT_NE(matrix.find(key), nullptr) << key;
    }
    EXPECT_EQ(matrix["baseline_cell"], "baseline-local");
    ASSERT_EQ(matrix["cells"].items().size(), cells);
    for (const Value& cell : matrix["cells"].items()) expect_passing_cell(cell);
  }

 private:
  static void expect_passing_cell(const Value& cell) {
    for (const auto key : split("name mitigations environment extra_env resolved_env_vars trials "
                                "passed_count failed_count mean_step_time_ms "
                                "std_step_time_ms min_step_time_ms max_step_time_ms p50_step_time_ms "
                                "p90_step_time_ms p99_step_time_ms "
                                "mean_wall_clock_sec exit_status_counts step_times_ms trial_paths error "
                                "step_time_source failure_hints "
                                "outcome_counts executed_iter_min executed_iter_max configured_iters "
                                "iters_display workload_config "
                                "top_failure_detector_id top_warn_detector_id stop_after_note error_count "
                                "failure_rate error_rate unreliable "
                                "confound step_time_ratio resolved_environment metrics_summary verdict",
                                ' ')) {
      EXPECT_NE(cell.find(key), nullptr) << key;
    }
    EXPECT_EQ(cell["passed_count"], 2);
    EXPECT_EQ(cell["outcome_counts"]["completed"], 2);
    EXPECT_EQ(cell["step_time_source"], "per_step");
    EXPECT_EQ(cell["step_time_ratio"].is_null(), cell["name"] == "baseline-local");
    EXPECT_EQ(read_json(cell["trial_paths"][1].text())["trial_id"], "race_d0_m0_t1");
  }
};

}  // namespace paceline::testing
