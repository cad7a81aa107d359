#include <gtest/gtest.h>

#include "base/errors.h"
#include "logs/signatures.h"
#include "samples.h"

namespace paceline::logs {
namespace {

constexpr const char* kWatchdog =
    "[rank0]:[E328 00:21:12.920 ProcessGroupNCCL.cpp:683] [Rank 3] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=2)";
constexpr const char* kOutOfMemory =
    "[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
constexpr const char* kLostPeer =
    "[rank2]: RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:5";
constexpr const char* kMissingFile =
    "[rank4]: FileNotFoundError: [Errno 2] No such file or directory: 'a.npy'";
constexpr const char* kTimeLimit =
    "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***";
constexpr const char* kNodeFailure =
    "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD "
    "LOG FOR DETAILS ***";
constexpr const char* kOomKill = "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.";
constexpr const char* kExit = "srun: error: n2: tasks 4-7: Exited with exit code 1";
constexpr const char* kTraceback = "Traceback (most recent call last):";

std::string lines(const std::vector<std::string>& each) {
  std::string text;
  for (const std::string& line : each) text += line + "\n";
  return text;
}

std::string_view cause_of(const std::vector<std::string>& each) {
  return name_of(read_text(lines(each)).failure.cause);
}

TEST(Signatures, EachBuiltInOneCompilesAndHasCues) {
  for (const auto& [signature, pattern, unless] : built_in_signatures()) {
    EXPECT_FALSE(pattern.is_in("")) << signature.pattern;
    EXPECT_FALSE(unless && unless->is_in("")) << signature.unless;
    EXPECT_FALSE(pattern.cues().empty()) << "would be tried on every line: " << signature.pattern;
  }
}

TEST(Signatures, NameTheCauseOfOneLine) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> examples = {
      {"out-of-memory",
       {kOutOfMemory, kOomKill, "RuntimeError: HIP out of memory.", "CUDA out of memory",
        "RuntimeError: CUDA error: out of memory",
        "h:1:2 [1] alloc.h:228 NCCL WARN Cuda failure 2 'out of memory'",
        "h: Test CUDA failure common.cu:9 'out of memory'",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "[12.5] Memory cgroup out of memory: Killed process 7 (python)", "      Reason:       OOMKilled",
        "MemoryError", "terminate called after throwing an instance of 'std::bad_alloc'",
        "slurmstepd: error: Detected 2 oom-kill event(s) in step 1.0"}},
      {"collective-timeout",
       {kWatchdog,
        "RuntimeError: [unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete",
        "RuntimeError: Rank 2 successfully reached monitoredBarrier, but received errors while waiting",
        "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients "
        "joined."}},
      {"network",
       {kLostPeer,
        "h:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 192.0.2.1<1> with status=12",
        "h: Test NCCL failure common.cu:4 'remote process exited or there was a network error / '",
        "NCCL WARN socketStartConnect: Connect to 192.0.2.1<5> failed : No route to host",
        "ib_mlx5_log.c:171  UCX  ERROR Transport retry count exceeded on mlx5_0:1/IB"}},
      {"gpu-fault",
       {"RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.",
        "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
        "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang",
        "RuntimeError: CUDA error: unspecified launch failure"}},
      {"nan",
       {"AssertionError: Rank 5: found NaN in local forward loss calculation. Device: 5",
        "{'loss': nan, 'epoch': 0.1}", "epoch 3 loss=nan", "Loss is NaN, stopping",
        "RuntimeError: Rank 1, iteration 7: Unexpected result inf (message='found Inf in local grad')",
        "Exception: Current loss scale already at minimum - cannot decrease scale anymore."}},
      {"wrong-results", {"# Out of bounds values : 2 FAILED"}},
      {"time-limit", {kTimeLimit, "=>> PBS: job killed: walltime 3620 exceeded limit 3600"}},
      {"node-failure",
       {kNodeFailure, "srun: error: Node failure on n7",
        "ORTE has lost communication with a remote daemon."}},
      {"user-error",
       {kMissingFile, "ModuleNotFoundError: No module named 'apex'", "AssertionError",
        "urllib3.exceptions.MaxRetryError: no", "Exception: bad config",
        "train.py: error: unrecognized arguments: --tp",
        "python3: can't open file '/x.py': [Errno 2] No such file or directory",
        "./app: error while loading shared libraries: libx.so: cannot open shared object file",
        "RuntimeError: CUDA error: device-side assert triggered"}},
      {"unknown",
       {kExit, "Segmentation fault (core dumped)",
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:2, unhandled system error",
        "mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 9 (Killed)."}},
      {"none",
       {"  check_for_nan_in_loss_and_grad .... True", "  distributed_timeout_minutes .... 10",
        "export TORCH_NCCL_ASYNC_ERROR_HANDLING=1", "[n1:7] PMIX ERROR: ERROR in file gds.c at line 168",
        "Error.  nthreads cannot be larger than 64", "h:1:1 [0] NCCL INFO NET/Plugin: Failed to find ncclNet",
        "h:1:1 [0] rocmwrap.cc:2 NCCL WARN pfn_hsa_system_get_info failed with 4107",
        "x.py:1: UserWarning: no plugin due to: ImportError: peft",
        "Could not load the kernel (ImportError: none), using the slow path",
        "If you see CUDA out of memory, lower the batch size", "Uncorrectable ECC errors: 0",
        "saving model--val_loss=nan.ckpt", "+ grep -q 'CUDA out of memory. Tried' train.log",
        "loss nanoseconds",
        "[W101 10:00:00.1 socket.cpp:7] [c10d] The client socket has failed to connect to [n1]:29500",
        "Mean Squared Error: 0.25", "MeanAbsoluteError: 0.25",
        "slurmstepd: error: *** STEP 1.1 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***",
        "# Out of bounds values : 0 OK"}}};
  for (const auto& [cause, each] : examples) {
    for (const std::string& line : each) EXPECT_EQ(cause_of({line}), cause) << line;
  }
}

TEST(Signatures, KnowTheWordingsOfNccl226To230) {
  const std::vector<std::pair<std::string, std::string>> examples = {
      {"network", "socketStartConnect: connect returned Connection refused, exceeded error retry count (35)"},
      {"network",
       "socketPollConnect: connect to n1<4000> returned No route to host, exceeded error retry count after "
       "35 "
       "attempts"},
      {"network",
       "ncclOsSocketStartConnect: connect to 192.0.2.1<4000> returned Connection timed out, exceeded error "
       "retry count after 35 attempts"},
      {"network", "ncclOsSocketPollConnect: connect to 192.0.2.1<4000> failed : Permission denied"},
      {"network", "socketTryAccept: exceeded error retry count (35), Network is down"},
      {"network", "ncclOsSocketTryAccept: exceeded error retry count after 35 attempts, Protocol error"},
      {"user-error", "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000"},
      {"user-error",
       "Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1 to enable this "
       "configuration."},
      {"out-of-memory", "Failed to CUDA host alloc 9637888 bytes"},
      {"out-of-memory", "Failed to CUDA calloc async 608 bytes"},
      {"out-of-memory", "Failed to malloc 4096 bytes"},
      {"out-of-memory", "Allocation failed"},
      {"none", "Allocation failed. No suitable space found to accommodate size=0x10 within limit=0x8"}};
  for (const auto& [cause, message] : examples)
    EXPECT_EQ(cause_of({"[2026-01-01 10:00:00] h:1:2 [0] a.cc:7 NCCL WARN " + message}), cause) << message;
  EXPECT_EQ(
      cause_of({"h:1:2 [0] NCCL INFO socketPollConnect: connect to n1<4000> returned Connection refused, "
                "retrying (1/34) after sleep for 100 msec"}),
      "none");
  EXPECT_EQ(cause_of({"rocprofv3: error: unrecognized arguments: --pc-sampling-beta-enabled"}), "user-error");
}

TEST(FirstCause, IsNotTheLoudestSymptom) {
  EXPECT_EQ(cause_of({kMissingFile, kWatchdog, kWatchdog, kTimeLimit}), "user-error");
  EXPECT_EQ(cause_of({kLostPeer, kOutOfMemory, kLostPeer}), "out-of-memory");
  EXPECT_EQ(cause_of({kLostPeer, kMissingFile}), "user-error");
  EXPECT_EQ(cause_of({kLostPeer, "[rank2]: ValueError: while cleaning up"}), "network");
  EXPECT_EQ(cause_of({kLostPeer, kWatchdog}), "network");
  EXPECT_EQ(cause_of({kWatchdog, kOutOfMemory, kMissingFile, kLostPeer}), "collective-timeout");
  EXPECT_EQ(cause_of({kWatchdog, kNodeFailure}), "node-failure");
  EXPECT_EQ(cause_of({"EOFError: worker", kExit, kOomKill}), "out-of-memory");
  EXPECT_EQ(cause_of({"RuntimeError: CUDA error: invalid argument", kLostPeer}), "unknown");
  EXPECT_EQ(cause_of({"ncclSystemError: System call failed.",
                      "socketStartConnect: Connect to n1<5> failed : Timeout"}),
            "network");
  EXPECT_EQ(cause_of({kTimeLimit, kLostPeer, kExit}), "time-limit");
  EXPECT_EQ(cause_of({"Segmentation fault (core dumped)", kLostPeer}), "unknown");
}

TEST(FirstCause, PassesOverExceptionsThatWereSurvived) {
  const LogReport report = read_text(lines({kTraceback, "ImportError: optional"}) + megatron_log({5, 5, 5}));
  EXPECT_EQ(report.failure.cause, Cause::kNone);
  EXPECT_NE(remark_of(report, "survived").find("ImportError: optional"), std::string::npos);
  EXPECT_EQ(cause_of({kMissingFile, kExit, megatron_log({5, 5, 5})}), "user-error");
  EXPECT_EQ(cause_of({"Exception ignored in: <function A.__del__>", kTraceback, "TypeError: 'NoneType'"}),
            "none");
  EXPECT_EQ(cause_of({"KeyError: 1", "",
                      "During handling of the above exception, another exception occurred:", kTraceback,
                      kOutOfMemory}),
            "out-of-memory");
  EXPECT_EQ(cause_of({"[rank1]: ImportError: optional", kOutOfMemory}), "out-of-memory");
}

TEST(FirstCause, IsFoundAnywhereInALongLog) {
  const std::string steps = megatron_log(std::vector<double>(1000, 5));
  const Failure failure = read_text(steps + lines({kOutOfMemory}) + steps).failure;
  EXPECT_EQ(failure.cause, Cause::kOutOfMemory);
  EXPECT_EQ(failure.line, 1001);
  EXPECT_EQ(failure.evidence, kOutOfMemory);
}

TEST(FirstCause, SaysWhoPrintedIt) {
  const std::vector<std::pair<std::string, std::string>> examples = {
      {"192.0.2.1: [rank4]: KeyError: 1", "rank 4 on 192.0.2.1"},
      {"55: KeyError: 1", "task 55"},
      {"[1,6]<stderr>:KeyError: 1", "rank 6"},
      {"[default7]:KeyError: 1", "local rank 7"},
      {"[20251030 07:28:03][rank-7/8][INFO ] [a.py:2] : KeyError: 1", "rank 7"},
      {kWatchdog, "rank 0"},
      {std::string("0: ") + kTimeLimit, ""},
      {"AssertionError: Rank 5: found NaN in local grad norm", "rank 5"},
      {"srun: error: Node failure on n7", "n7"},
      {kExit, "task 4 on n2"},
      {"KeyError: 1\nRoot Cause (first observed failure):\n[0]:\n  host : n3\n  rank : 9 (local_rank: 1)",
       "rank 9 on n3"}};
  for (const auto& [line, who] : examples) EXPECT_EQ(describe(read_text(line).failure.origin), who) << line;
  EXPECT_TRUE(read_text(kWatchdog).failure.symptom);
  EXPECT_FALSE(read_text(kOutOfMemory).failure.symptom);
}

TEST(FirstCause, OrdersFilesByRoleThenTimeThenDeath) {
  EXPECT_EQ(read_texts({{kWatchdog, 0}, {"KeyError: 1", 1}}).failure.origin.rank, 1);
  EXPECT_EQ(
      read_texts({{"[E328 00:21:13.0 a.cpp:1] CUDA error: unspecified launch failure", 1}, {kWatchdog, 0}})
          .failure.cause,
      Cause::kCollectiveTimeout);
  EXPECT_EQ(read_texts({{"2026-01-01 10:00:09 KeyError: 1", 0}, {"2026-01-01 10:00:02 KeyError: 1", 1}})
                .failure.file,
            "1");
  EXPECT_EQ(read_texts({{"KeyError: 1", 0}, {"KeyError: 2", 1}, {"KeyError: 3", 2}}, {.first_dead_rank = 1})
                .failure.evidence,
            "KeyError: 2");
}

TEST(FirstCause, DoesNotBlameTheNetworkForARankThatDiedInSilence) {
  const std::vector<NamedText> files = {{"", 1}, {kLostPeer, 2}};
  EXPECT_EQ(read_texts(files, {.first_dead_rank = 1}).failure.cause, Cause::kUnknown);
  EXPECT_EQ(read_texts(files, {.first_dead_rank = 2}).failure.cause, Cause::kNetwork);
}

TEST(Signatures, TheUsersComeFirst) {
  const ReadOptions options = options_from(R"(
signatures:
  - {cause: network, pattern: 'E42 (?P<host>\w+)', unless: retrying}
  - {cause: none, pattern: 'probing.*CUDA out of memory'})");
  EXPECT_EQ(read_text("a E42 leaf3\n", options).failure.origin.host, "leaf3");
  EXPECT_EQ(read_text("a E42 leaf3, retrying\nprobing: CUDA out of memory\n", options).failure.cause,
            Cause::kNone);
}

TEST(Watches, KeepTheFirstMatchesWithTheirGroups) {
  std::string log = lines({kOutOfMemory});
  for (int i = 0; i < 20; ++i) log += "\x1B[31mcode: " + std::to_string(i) + "\n";
  const LogReport report = read_text(
      log, {.watches = {
                {"code", R"(^code: (?P<n>\d+)$)"}, {"oom", "out of memory"}, {"never", "nothing like it"}}});
  ASSERT_EQ(report.watched.size(), 2U);
  ASSERT_EQ(report.watched.at("code").size(), kMaxWatchMatches);
  const WatchMatch& second = report.watched.at("code")[1];
  EXPECT_EQ(second.line, 3);
  EXPECT_EQ(second.groups, (std::map<std::string, std::string>{{"n", "1"}}));
  EXPECT_THROW(read_text("x", {.watches = {{"bad", "(?<=x)y"}}}), InputError);
}

TEST(LogSettings, SurviveBeingSaved) {
  const LogSettings settings = options_from(R"(
warmup: 2
metrics: {a: 'a=(\d+)', b: {pattern: '(x|y)=(?P<value>\d+)', scale: 2, reduce: max, unit: J, better: lower}}
signatures: [{cause: none, pattern: x}, {cause: nan, pattern: y, unless: z, role: late}])")
                                   .settings;
  const Value saved = to_value(settings);
  EXPECT_EQ(read_log_settings(Field(saved, "saved")), settings);
  EXPECT_EQ(unit_of("b", settings), "J");
  EXPECT_EQ(direction_of("b", settings), Direction::kLowerIsBetter);
  EXPECT_EQ(to_value(LogSettings{}), Value::map());
}

TEST(LogSettings, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"metrics: {a: 'a=\\d+'}", "metrics.a: needs one group"},
      {"metrics: {a: '(a'}", "not a regular expression"},
      {"warmpu: 1", "did you mean \"warmup\""},
      {"warmup: -1", "warmup"},
      {"signatures: [{cause: oom, pattern: x}]", "signatures[0].cause"},
      {"signatures: [{cause: nan, pattern: 'x|'}]", "matches an empty line"},
      {"signatures: [{cause: none, pattern: x, role: late}]", "only with each other"}};
  for (const auto& [yaml, message] : mistakes) {
    try {
      options_from(yaml);
      ADD_FAILURE() << "accepted: " << yaml;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

TEST(MetricNames, GiveUnitAndDirectionOrNothing) {
  const std::vector<std::array<std::string, 3>> names = {{"step_time_ms", "ms", "lower"},
                                                         {"ttft_ms_p99", "ms", "lower"},
                                                         {"samples_per_second", "samples/s", "higher"},
                                                         {"Tokens/sec", "Tokens/s", "higher"},
                                                         {"tokens_per_s_per_gpu", "tokens/s/GPU", "higher"},
                                                         {"peak_busbw_gbps", "GB/s", "higher"},
                                                         {"loss", "", "lower"},
                                                         {"score", "", "unknown"},
                                                         {"tokens_per_ms", "", "unknown"},
                                                         {"items", "", "unknown"},
                                                         {"errors_per_second", "errors/s", "lower"},
                                                         {"", "", "unknown"}};
  for (const auto& [name, unit, direction] : names) {
    EXPECT_STRCASEEQ(unit_of(name).c_str(), unit.c_str()) << name;
    EXPECT_EQ(name_of(direction_of(name)), direction) << name;
  }
}

}  // namespace
}  // namespace paceline::logs
