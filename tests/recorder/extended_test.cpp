// With conda-forge's NCCL, glibc 2.28 and PyTorch.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "recorder/traced.h"

namespace paceline::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Arguments = std::map<std::string, std::string>;

// Both make the calls that work without a GPU. No rank of -1 gets as far as looking for one.
constexpr const char* kLinked = R"(
#include <stdio.h>
typedef struct { char internal[128]; } ncclUniqueId;
int ncclGetVersion(int*), ncclGetUniqueId(ncclUniqueId*), ncclGroupStart(void), ncclGroupEnd(void);
int ncclCommInitRank(void**, int, ncclUniqueId, int), ncclBcast(void*, size_t, int, int, void*, void*);
int ncclAllReduce(const void*, void*, size_t, int, int, void*, void*);
int main(void) {
  int version;
  ncclUniqueId id;
  void* comm = 0;
  printf("%d ", ncclGetVersion(&version));
  printf("%d ", ncclGetUniqueId(&id));
  printf("%d ", ncclGroupStart());
  printf("%d ", ncclGroupEnd());
  printf("%d ", ncclCommInitRank(&comm, 1, id, -1) != 0);
  printf("%d ", ncclAllReduce(0, 0, 5000000000, 9, 2, 0, 0));
  printf("%d\n", ncclBcast(0, 1, 7, 0, 0, 0));
}
)";

constexpr const char* kByHandle = R"(
import ctypes, sys
nccl = ctypes.CDLL(sys.argv[1])
class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]
version, unique_id, comm = ctypes.c_int(), UniqueId(), ctypes.c_void_p()
assert not hasattr(nccl, "ncclAllToAllv")
print(nccl.ncclGetVersion(ctypes.byref(version)), nccl.ncclGetUniqueId(ctypes.byref(unique_id)),
      nccl.ncclGroupStart(), nccl.ncclGroupEnd(), int(nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, -1) != 0),
      nccl.ncclAllReduce(None, None, ctypes.c_size_t(5000000000), 9, 2, None, None),
      nccl.ncclBcast(None, ctypes.c_size_t(1), 7, 0, None, None))
)";

fs::path real_nccl() { return conda_prefix("nccl") / "lib/libnccl.so.2"; }

void expect_real_calls(const Words& command) {
  const Traced traced(command, {}, {{"NCCL_SOCKET_IFNAME", "lo"}});
  ASSERT_EQ(traced.ran.out, "0 0 0 0 1 4 4\n") << traced.ran.err;
  // Each once, though NCCL calls some of them itself.
  for (const std::string name : {"ncclGetVersion", "ncclGetUniqueId", "ncclGroupStart", "ncclGroupEnd",
                                 "ncclCommInitRank", "ncclBcast"})
    EXPECT_EQ(spans_named(traced.table, 0, name).size(), 1U) << name;
  EXPECT_TRUE(spans_named(traced.table, 0, "ncclBroadcast").empty());
  EXPECT_THAT(spans_named(traced.table, 0, "ncclCommInitRank").at(0).arguments,
              IsSupersetOf(Arguments{{"nranks", "1"}, {"rank", "-1"}}));
  EXPECT_THAT(spans_named(traced.table, 0, "ncclAllReduce").at(0).arguments,
              IsSupersetOf(Arguments{{"count", "5000000000"},
                                     {"datatype", "bfloat16"},
                                     {"op", "max"},
                                     {"result", "ncclInvalidArgument"}}));
}

TEST(RealNccl, IsInterposedWhenLinked) {
  const TempDir folder;
  const Ran built = run({"cc", folder.write("calls.c", kLinked), real_nccl(),
                         "-Wl,-rpath," + real_nccl().parent_path().string(), "-o", folder / "calls"});
  ASSERT_EQ(built.status, 0) << built.err;
  expect_real_calls({folder / "calls"});
}

TEST(RealNccl, IsInterposedThroughCtypes) {
  expect_real_calls({"/usr/bin/python3", "-c", kByHandle, real_nccl()});
}

TEST(OldGlibc, LoadsTheRecorderAndRecords) {
#ifndef __x86_64__
  GTEST_SKIP() << "the sysroot is for x86-64";
#endif
  const fs::path sysroot = conda_prefix("sysroot") / "x86_64-conda-linux-gnu/sysroot";
  const std::string libraries = sysroot / "lib64";
  ASSERT_THAT(
      run({libraries + "/ld-linux-x86-64.so.2", "--library-path", libraries, libraries + "/libc.so.6"}).out,
      HasSubstr("version 2.28"));
  const TempDir folder;
  const std::string link_libraries = sysroot / "usr/lib64";
  const Ran built =
      run({"cc", "-O2", "--sysroot", sysroot, "-B" + link_libraries, "-L" + link_libraries, "-I",
           source_dir() / "src/recorder/include", source_dir() / "tests/recorder/programs/annotated.c",
           "-pthread", "-ldl", "-Wl,--dynamic-linker," + libraries + "/ld-linux-x86-64.so.2", "-o",
           folder / "annotated"});
  ASSERT_EQ(built.status, 0) << built.err;

  const auto traced = [&](const std::string& what) {
    return Traced({"env", "LD_LIBRARY_PATH=" + libraries, folder / "annotated", what, "4"},
                  {"--sample-hz", "200"});
  };
  const Traced busy = traced("busy");
  ASSERT_EQ(busy.ran.status, 0) << busy.ran.err;
  EXPECT_THAT(stacks_of(busy.table, 0), Contains(HasSubstr("compare_slowly")));
  EXPECT_EQ(sums_of(traced("threads").table, 0).at("send").calls, 200U);
  EXPECT_THAT(traced("look-ups").ran.out, HasSubstr("next 1\nabsent 1 1 1\n"));
}

TEST(Torchrun, RunsUnharmedAndGivesEachProcessItsRank) {
  const TempDir folder;
  const fs::path bin = conda_prefix("pytorch") / "bin";
  const Ran built =
      run({"cc", "-shared", "-fPIC", "-I", source_dir() / "src/recorder/include", "-o", folder / "libmark.so",
           folder.write(
               "mark.c",
               "#include <paceline.h>\nvoid mark(double value) { paceline_counter(\"sum\", value); }\n")});
  ASSERT_EQ(built.status, 0) << built.err;
  const fs::path script = folder.write("train.py", R"(
import ctypes, sys, torch, torch.distributed as dist
mark = ctypes.CDLL(sys.argv[1]).mark
mark(ctypes.c_double(0))
dist.init_process_group("gloo")
total = sum(torch.utils.data.DataLoader(torch.ones(8), batch_size=1, num_workers=2, multiprocessing_context="fork"))
dist.all_reduce(total)
mark(ctypes.c_double(total.item() + dist.get_rank()))
dist.destroy_process_group()
)");
  const Traced traced({bin / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc_per_node=2",
                       script, folder / "libmark.so"},
                      {"--sample-hz", "100"}, {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  ASSERT_EQ(traced.table.ranks.size(), 2U);
  for (const auto& [number, rank] : traced.table.ranks) {
    EXPECT_EQ(rank.counters.at(0).samples.at(1).value, 16 + number);
    EXPECT_EQ(rank.ending.fate, trace::Fate::kExited);
  }
}

TEST(HangTimeout, NamesARankThatNeverComesToMpiInitOnceTheTimeToConnectIsUp) {
  const TempDir folder;
  const Ran ran = run_paceline(
      {"run", "--hang-timeout", "1s", "--out", "out", "--", "mpirun.mpich", "-n", "3", "sh", "-c",
       R"([ $PMI_RANK = 0 ] && exec sleep 280; exec "$0" collectives)", traced_program("mpich")},
      {}, folder.path());
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, HasSubstr("hang by rank 0"));
  EXPECT_THAT(ran.out, HasSubstr("no rank made progress for 60 s"));
  EXPECT_THAT(ran.out, HasSubstr("since no call is on record"));
}

}  // namespace
}  // namespace paceline::testing
