#include <gmock/gmock.h>

#include <map>

#include "agent/containers/container_command.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "experiment/settings/profilers.h"
#include "launch/backends/slurm/pyxis.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/make_job.h"
#include "support/places.h"

namespace paceline::launch {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Runtime = Container::Runtime;

Experiment experiment_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "e.yaml");
  return read_experiment(Field(document, "e.yaml"), {});
}

Job job_from(const std::string& yaml) {
  const Experiment experiment = experiment_from("command: [train]\n" + yaml);
  check_case(experiment.cases[0], experiment);
  Job job = make_job(experiment.cases[0], experiment);
  job.id = "ab-7-2";
  return job;
}

std::string refusal(const std::string& yaml) {
  try {
    job_from(yaml);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

constexpr const char* kEveryKey = R"(
image: registry.example/a:1
container: {runtime: podman, pull: never, mounts: ["data:/data:ro", /models, {source: "a:b", target: /c}],
            workdir: /app, as_root: true, network: none, shm_size: 16GiB, capabilities: [SYS_NICE], options: [--init]}
launcher: {name: Megatron, program: [python3, -m, torch.distributed.run], args: [--max-restarts=1]}
tools: [{name: perf, args: [-e, cpu-clock]}, power, rocprofv3_compute, rccl_trace, trace,
        {name: mine, cmd: "wrap --to $X", env: {X: {shell: $HOME}}}]
)";

TEST(JobKeys, ReadBackAsTheyWereWritten) {
  const Experiment first = experiment_from(std::string("command: [train]") + kEveryKey + R"(
cases:
  - name: a
  - {name: b, dockerfile: {path: D, context: .., stage: s, args: {A: 1, T: {secret: T}}}, tools: [], launcher: direct}
  - {name: c, image: null, container: null, nodes: 4, launcher: {name: sglang_disagg, prefill_nodes: 2}}
  - {name: d, container: {workdir: /other}, launcher: {name: mpirun, script: true}}
)");
  const Experiment second = experiment_from(to_yaml(to_value(first)));
  ASSERT_EQ(second.cases.size(), 4);
  for (std::size_t i = 0; i < 4; ++i) EXPECT_TRUE(first.cases[i].job == second.cases[i].job) << i;
  EXPECT_TRUE(first.cases[0].job.trace.has_value());
  EXPECT_EQ(first.cases[1].job.image, "");
  EXPECT_EQ(first.cases[3].job.container.shm_size, "16g") << "a case changes only the keys that it names";
}

TEST(JobKeys, ReachTheAgent) {
  const Job job = job_from(kEveryKey);
  const Value stored = parse_json(to_json(to_value(job)), "job.json");
  const Job read = read_job(Field(stored, "job.json"));
  EXPECT_TRUE(read.container == job.container);
  EXPECT_TRUE(read.tools == job.tools);
  EXPECT_TRUE(read.launcher->step == job.launcher->step);
  EXPECT_EQ(read.container->capabilities, (std::vector<std::string>{"SYS_NICE", "SYS_ADMIN"}));
  EXPECT_THAT(typed_form(read.tools[0].command), ::testing::EndsWith("-e cpu-clock --"));
  EXPECT_EQ(read.before.size(), 1) << "the tracer and the power tool share one sampler";
}

TEST(JobKeys, AreRefusedWithTheirCause) {
  const std::map<std::string, std::string> causes = {
      {"image: --privileged", "e.yaml:2: image: expected the name of an image"},
      {"image: a\ndockerfile: b", "not both"},
      {"container: {mount: [/a]}", "did you mean \"mounts\""},
      {"container: {mounts: [data]}", "must start with /"},
      {"container: {mounts: ['/a:/b:z']}", "SOURCE[:TARGET][:ro]"},
      {"container: {shm_size: lots}", "such as 512m"},
      {"launcher: torchrn", "torchrun"},
      {"launcher: {name: vllm, args: [a]}", "args"},
      {"launcher: sglang-disagg\nnodes: 2", "at least 3 nodes"},
      {"launcher: {name: sglang-disagg, prefill_nodes: 2, decode_nodes: 2}\nnodes: 4",
       "add up to the 4 nodes"},
      {"launcher: srun\nimage: a", "containers of other nodes"},
      {"launcher: mpirun\nimage: a\nnodes: 2\ntarget: slurm", "containers of other nodes"},
      {"launcher: mpirun\nimage: a\nnodes: 2\ntarget: kubernetes", "accepted"},
      {"launcher: {name: torchrun, script: true, args: [a b]}", "plain words"},
      {"cases: [{name: a, launcher: torchrun, command: [torchrun, x.py]}]", "leave torchrun out"},
      {"cases: [{name: a, launcher: vllm, workload: race}]", "once on each node"},
      {"tools: [pref]", "did you mean \"perf\""},
      {"tools: [perf, perf]", "also called perf"},
      {"tools: [{name: ../x, cmd: [a]}]", "a tool's name"},
      {"tools: [{name: power, args: [a]}]", "whose cmd is a list"}};
  for (const auto& [yaml, cause] : causes) EXPECT_THAT(refusal(yaml), HasSubstr(cause)) << yaml;
}

TEST(Launchers, HaveTheirOwnCommands) {
  const auto command = [](const std::string& yaml) {
    std::string text = typed_form(job_from(yaml).launcher->step.command);
    std::erase(text, '"');
    return text;
  };
  const std::string master = " --master_addr=${MASTER_ADDR} --master_port=${MASTER_PORT}";
  for (const std::string name : {"torchrun", "megatron-lm", "torchtitan"}) {
    EXPECT_EQ(command("launcher: " + name),
              "torchrun --nnodes=${NNODES} --nproc_per_node=${NPROC_PER_NODE} --node_rank=${NODE_RANK}" +
                  master + " --no_python");
  }
  EXPECT_EQ(command("launcher: deepspeed\nnodes: 2"),
            "deepspeed --hostfile=${PACELINE_HOSTFILE}" + master +
                " --no_ssh --node_rank=${NODE_RANK} --no_python --no_local_rank");
  EXPECT_EQ(command("params: {m: pmix}\nlauncher: {name: srun, args: ['--mpi={m}']}"),
            "srun --overlap --export=ALL --kill-on-bad-exit=1 --distribution=block --nodes=${NNODES} "
            "--ntasks=${PACELINE_RANKS} --ntasks-per-node=${NPROC_PER_NODE} --mpi=pmix");
  EXPECT_FALSE(job_from("launcher: mpirun").ranks_per_node.has_value()) << "one rank for each GPU";
}

TEST(Launchers, LeaveTheUsersVariablesAndTheNetworkAlone) {
  const Job job = job_from("launcher: megatron\nnodes: 4\nenv: {PIPELINE_MODEL_PARALLEL_SIZE: 2}");
  EXPECT_EQ(find_variable(job.env, "PIPELINE_MODEL_PARALLEL_SIZE")->text, "2");
  EXPECT_EQ(find_variable(job.env, "TENSOR_MODEL_PARALLEL_SIZE")->text, "${NPROC_PER_NODE}");
  for (const std::string name : {"torchrun", "mpirun", "srun", "deepspeed", "megatron-lm", "torchtitan",
                                 "primus", "vllm", "sglang", "sglang-disagg"}) {
    const std::string stored = to_json(to_value(job_from("nodes: 3\nlauncher: " + name)));
    for (const char* prefix : {"NCCL_", "GLOO_", "UCX_", "_btl"})
      EXPECT_THAT(stored, Not(HasSubstr(prefix))) << name;
  }
}

TEST(Launchers, ChooseTheirVariablesByTheJobsShape) {
  const auto value_of = [](const std::string& keys, const char* name) {
    const Job job = job_from(keys);
    const Text* value = find_variable(job.env, name);
    return value != nullptr ? value->text : "unset";
  };
  EXPECT_EQ(value_of("launcher: megatron\nranks: 16", "TENSOR_MODEL_PARALLEL_SIZE"), "8");
  EXPECT_EQ(value_of("launcher: megatron\nnodes: 4", "PIPELINE_MODEL_PARALLEL_SIZE"), "4");
  EXPECT_EQ(value_of("launcher: vllm", "VLLM_DISTRIBUTED_BACKEND"), "auto");
  EXPECT_EQ(value_of("launcher: vllm\nnodes: 2", "VLLM_DISTRIBUTED_BACKEND"), "none");
  EXPECT_EQ(value_of("launcher: mpirun", "OMPI_ALLOW_RUN_AS_ROOT"), "unset");
  EXPECT_EQ(value_of("launcher: mpirun\nimage: a", "OMPI_ALLOW_RUN_AS_ROOT"), "1");
  EXPECT_EQ(
      value_of("launcher: {name: sglang-disagg, prefill_nodes: 1}\nnodes: 4", "SGLANG_DISAGG_DECODE_NODES"),
      "2");
}

TEST(Presets, CountInOnePass) {
  int sets = 0;
  for (const auto& [name, tool] : profiler_presets()) {
    for (const auto& [file, content] : tool.files) {
      ++sets;
      EXPECT_EQ(split(trim(content), '\n').size(), 1) << name;
      EXPECT_THAT(typed_form(tool.command), HasSubstr("-i \"${PACELINE_TRIAL_DIR}/" + file)) << name;
      std::map<std::string_view, int> blocks;
      for (const std::string_view counter : split(trim(content), ' '))
        ++blocks[counter.substr(0, counter.find('_'))];
      EXPECT_TRUE(blocks["SQ"] <= 8 && blocks["TCP"] <= 4 && blocks["TCC"] <= 4) << name;
    }
    if (!tool.command.empty() && tool.command[0] == "rocprofv3") {
      EXPECT_EQ(tool.command.back().text, "--") << name;
    }
  }
  EXPECT_GE(sets, 4);
}

TEST(Tools, RocprofPresetsKeepToTheOptionsOfItsFirstReleaseAndNameTheirFormat) {
  // These are from source/bin/rocprofv3.py of rocprofiler-sdk at the tag rocm-6.2.2.
  const std::vector<std::string_view> known = split(
      "-- -d -i -o --hip-trace --hip-runtime-trace --marker-trace --kernel-trace --memory-copy-trace "
      "--scratch-memory-trace --hsa-trace --sys-trace --stats --output-format",
      ' ');
  for (const auto& [name, tool] : profiler_presets()) {
    if (tool.command.empty() || tool.command[0] != "rocprofv3") continue;
    EXPECT_THAT(typed_form(tool.command), ::testing::ContainsRegex("--output-format (csv|json|pftrace) "))
        << name;
    for (const Text& word : tool.command) {
      if (!word.text.starts_with('-') || word.text.starts_with("--pc-sampling-")) continue;
      EXPECT_THAT(known, ::testing::Contains(word.text)) << name;
    }
  }
  for (const char* name :
       {"rocprof", "rocprofv3_communication", "rocprofv3_agent", "rocprofv3_agent_counter"})
    EXPECT_NE(find_variable(profiler_presets().at(name).env, "ROCPROF_RCCL_API_TRACE"), nullptr) << name;
}

/// A node made of files.
class ContainerCommands : public ::testing::Test {
 protected:
  std::string command(Runtime kind, const std::string& yaml = "") {
    host_.runtime.kind = kind;
    host_.runtime.program = name_of(kind);
    const agent::ContainerCommand made = agent::container_command(job_from("image: rocm/pytorch\n" + yaml),
                                                                  {.folder = "/runs/a,b", .node = 1}, host_);
    passed_ = made.variables;
    return join(made.arguments, " ");
  }

  void add_files(const std::vector<std::string>& names) const {
    for (const std::string& name : names) root_.write(name, "");
  }

  testing::TempDir root_;
  agent::ContainerHost host_{.payload = "/kit", .root = root_.path(), .user = 1000, .group = 100};
  Environment passed_;
};

TEST_F(ContainerCommands, GrantNothingOnAPlainNode) {
  host_.variables = {{"HF_TOKEN", "private"}, {"USER", "ada"}};
  EXPECT_EQ(
      command(Runtime::kDocker, "container: {shm_size: 1g, mounts: ['/data:/d:ro']}"),
      "docker run --rm --interactive --name=paceline-ab-7-2-node1 --label=paceline.job=ab-7-2 --pull=missing "
      "--user=1000:100 --entrypoint=/.paceline/kit/paceline-agent --network=host --shm-size=1g "
      "--security-opt=no-new-privileges --mount "
      "type=bind,source=/data,destination=/d,ro "
      "--mount type=bind,source=/kit,destination=/.paceline/kit,ro "
      "--mount type=bind,\"source=/runs/a,b\",destination=/.paceline/trial rocm/pytorch inside");
  EXPECT_EQ(passed_, (Environment{{"HOME", "/tmp"}, {"USER", "ada"}}));
  host_.runtime.rootless = true;
  EXPECT_THAT(command(Runtime::kPodman), HasSubstr("--user=0:0"));
  EXPECT_THAT(command(Runtime::kDocker, "container: {options: [--ipc=host]}"), Not(HasSubstr("--shm-size")));
}

TEST_F(ContainerCommands, KeepTheUsersGroupsWhereTheRuntimeCan) {
  host_.other_groups = {44, 5000};
  EXPECT_THAT(command(Runtime::kDocker), HasSubstr("--group-add=44 --group-add=5000 "));
  host_.runtime.rootless = true;
  for (const Runtime kind : {Runtime::kDocker, Runtime::kPodman})
    EXPECT_THAT(command(kind), Not(HasSubstr("--group-add")));
  host_.runtime.keeps_groups = true;
  EXPECT_THAT(command(Runtime::kPodman), HasSubstr("--group-add=keep-groups --mount"));
  EXPECT_THAT(command(Runtime::kPodman, "container: {options: [--group-add=7]}"),
              Not(HasSubstr("keep-groups")));
}

TEST_F(ContainerCommands, PassAmdAndRdmaDevices) {
  add_files({"dev/kfd", "dev/dri/card0", "dev/dri/renderD128", "dev/infiniband/uverbs0",
             "dev/infiniband/rdma_cm", "dev/infiniband/umad0"});
  root_.write("sys/class/kfd/kfd/topology/nodes/1/properties", "simd_count 304\ndrm_render_minor 128\n");
  host_.variables = {{"ROCR_VISIBLE_DEVICES", "0"}};
  EXPECT_THAT(command(Runtime::kDocker),
              HasSubstr("--cap-add=IPC_LOCK --device /dev/kfd --device /dev/dri/renderD128 "
                        "--device /dev/infiniband/rdma_cm --device /dev/infiniband/uverbs0 --"));
  EXPECT_EQ(passed_["ROCR_VISIBLE_DEVICES"], "0");
  host_.may_lock_all_memory = true;
  EXPECT_THAT(command(Runtime::kPodman), HasSubstr("--ulimit=memlock=-1:-1"));
  EXPECT_EQ(command(Runtime::kApptainer),
            "apptainer exec --cleanenv --no-home --rocm --mount "
            "type=bind,source=/kit,destination=/.paceline/kit,ro "
            "--mount type=bind,\"source=/runs/a,b\",destination=/.paceline/trial docker://rocm/pytorch "
            "/.paceline/kit/paceline-agent inside");
}

TEST_F(ContainerCommands, PassOnlyTheJobsNvidiaGpus) {
  add_files({"dev/nvidiactl", "dev/nvidia0", "dev/nvidia1", "dev/nvidia2", "dev/nvidia3"});
  EXPECT_THAT(command(Runtime::kDocker), HasSubstr("--gpus all"));
  host_.variables = {{"CUDA_VISIBLE_DEVICES", "0,1"}, {"SLURM_STEP_GPUS", "2,3"}};
  EXPECT_THAT(command(Runtime::kDocker), HasSubstr("--gpus \"device=2,3\""));
  EXPECT_THAT(command(Runtime::kPodman), HasSubstr("--device nvidia.com/gpu=2 --device nvidia.com/gpu=3"));
  EXPECT_FALSE(passed_.contains("CUDA_VISIBLE_DEVICES")) << "the container numbers them afresh";
  EXPECT_THAT(command(Runtime::kApptainer), HasSubstr("--nv "));
  EXPECT_EQ(passed_["CUDA_VISIBLE_DEVICES"], "0,1");
  host_.variables = {{"CUDA_VISIBLE_DEVICES", ""}};
  EXPECT_THAT(command(Runtime::kDocker), Not(HasSubstr("--gpus")));
}

TEST_F(ContainerCommands, LetNcclPlaceItsHostBuffersUnderDocker) {
  add_files({"dev/nvidiactl", "dev/nvidia0"});
  EXPECT_THAT(command(Runtime::kDocker), HasSubstr("--cap-add=SYS_NICE"));
  EXPECT_THAT(command(Runtime::kDocker, "container: {options: [--gpus=1]}"), HasSubstr("--cap-add=SYS_NICE"));
  EXPECT_THAT(command(Runtime::kDocker, "container: {options: [--cap-drop=ALL]}"),
              Not(HasSubstr("SYS_NICE")));
  EXPECT_THAT(command(Runtime::kPodman), Not(HasSubstr("SYS_NICE")));
}

TEST_F(ContainerCommands, PassOnlyTheChosenGpus) {
  add_files({"dev/kfd", "dev/dri/renderD128", "dev/dri/renderD129", "dev/dri/renderD130"});
  for (const auto& [node, minor] : {std::pair{"2", "130"}, {"9", "128"}, {"10", "129"}}) {
    root_.write(fs::path("sys/class/kfd/kfd/topology/nodes") / node / "properties",
                std::string("simd_count 304\ndrm_render_minor ") + minor + "\n");
  }
  const auto chosen = [&](const std::string& gpus) {
    host_.runtime.program = "docker";
    const Job job = job_from("image: a\ncontainer: {gpus: " + gpus + "}");
    // The made-up devices belong to the group of whoever runs the test.
    return replaced(join(agent::container_command(job, {}, host_).arguments, " "),
                    " --group-add=" + std::to_string(getegid()), "");
  };
  EXPECT_THAT(chosen("[0]"), HasSubstr("--device /dev/kfd --device /dev/dri/renderD130 --mount"));
  host_.variables = {{"ROCR_VISIBLE_DEVICES", "1,2"}};
  EXPECT_THAT(chosen("[1]"), HasSubstr("--device /dev/kfd --device /dev/dri/renderD129 --mount"));
  add_files({"dev/nvidiactl", "dev/nvidia0", "dev/nvidia1", "dev/nvidia2"});
  host_.variables = {{"CUDA_VISIBLE_DEVICES", "2,0"}};
  EXPECT_THAT(chosen("[0]"), HasSubstr("--gpus device=2 "));
  EXPECT_THROW(chosen("[2]"), RunError);
}

TEST(Mounts, NeverHideTheImagesSystem) {
  Job job = job_from("image: a");
  for (const char* folder : {"/", "/usr/", "/etc"}) {
    job.directory = folder;
    EXPECT_TRUE(agent::job_mounts(job).empty()) << folder;
    EXPECT_EQ(agent::directory_inside(job), "") << folder;
  }
}

TEST(Pyxis, GetsEnrootsNamesAndTheMounts) {
  Job job = job_from(
      "image: nvcr.io/nvidia/pytorch:24.01-py3\ncontainer: {runtime: pyxis, mounts: ['/my data:/d:ro']}");
  EXPECT_TRUE(uses_pyxis(job));
  EXPECT_THAT(join(slurm::pyxis_arguments(job, "/run", "/kit"), " "),
              ::testing::StartsWith(
                  "--container-image=nvcr.io#nvidia/pytorch:24.01-py3 "
                  "--container-mounts=/my\\040data:/d:ro,/kit:/kit:ro,/run:/run --no-container-mount-home "
                  "--no-container-entrypoint --no-container-remap-root --container-writable --export=HOME,"));
  job.directory = "/no/such";
  job.container->image = "images/a.sqsh";
  EXPECT_EQ(slurm::pyxis_arguments(job, "/run", "/kit")[0], "--container-image=/no/such/images/a.sqsh");
  job.container->image = "rocm/pytorch";
  EXPECT_EQ(slurm::pyxis_arguments(job, "/run", "/kit")[0], "--container-image=rocm/pytorch");
  job.container->image = "host:5000/a:1@sha256:ff";
  EXPECT_EQ(slurm::pyxis_arguments(job, "/run", "/kit")[0], "--container-image=host:5000#a:sha256:ff");
  job.container->image = "docker.io/ubuntu:24.04";
  EXPECT_EQ(slurm::pyxis_arguments(job, "/run", "/kit")[0],
            "--container-image=registry-1.docker.io#library/ubuntu:24.04");
  job.container->image = "docker.io/rocm/pytorch";
  EXPECT_EQ(slurm::pyxis_arguments(job, "/run", "/kit")[0],
            "--container-image=registry-1.docker.io#rocm/pytorch");
  EXPECT_THROW(slurm::pyxis_arguments(job, "/a,b", "/kit"), InputError);
}

TEST(Pyxis, GetsTimeToImportARegistrysImage) {
  const auto command = [](const std::string& image) {
    const Job job = job_from("timeout: 4m\nstop_grace: 30s\ncontainer: {runtime: pyxis}\nimage: " + image);
    return join(slurm::job_command({}, job, "/r"), " ");
  };
  EXPECT_THAT(command("/a.sqsh"), HasSubstr("--time=00:10:00"));
  EXPECT_THAT(command("rocm/pytorch"), HasSubstr("--time=00:40:00"));
}

}  // namespace
}  // namespace paceline::launch
