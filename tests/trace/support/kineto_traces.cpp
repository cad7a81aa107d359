#include "trace/support/kineto_traces.h"

#include <fmt/core.h>

#include "base/text.h"

namespace paceline::testing {

KinetoTrace KinetoTrace::of_rank(int rank, int world_size, const std::string& groups) {
  return {fmt::format(R"("distributedInfo": {{"rank": {}, "world_size": {}, "pg_config": [{}]}},)", rank,
                      world_size, groups),
          {}};
}

KinetoTrace& KinetoTrace::add(const std::string& category, const std::string& name, double time,
                              double duration, int thread, const std::string& arguments) {
  events.push_back(fmt::format(R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": 0, "tid": {},)"
                               "\n"
                               R"(  "ts": {:.3f}, "dur": {:.3f}, "args": {{{}}}}})",
                               category, name, thread, time, duration, arguments));
  return *this;
}

KinetoTrace& KinetoTrace::collective(const std::string& name, double begin, double end, int elements,
                                     const std::string& more) {
  const std::string group =
      more.find("Process Group") == std::string::npos ? R"(, "Process Group Name": "0")" : "";
  return add("kernel", "ncclDevKernel_Generic(ncclDevComm*)", begin, end - begin, 7,
             fmt::format(R"("Collective name": "{}", "dtype": "Float", "In msg nelems": {}{}{})", name,
                         elements, group, more.empty() ? "" : ", " + more));
}

KinetoTrace& KinetoTrace::old_collective(const std::string& name, double begin, double end, int elements,
                                         int stream) {
  const std::string correlation = fmt::format(R"("correlation": {})", events.size());
  add("kernel", "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t()", begin, end - begin, stream, correlation);
  add("cuda_runtime", "cudaLaunchKernel", begin - 3, 1, 1, correlation);
  return add("user_annotation", "nccl:" + name, begin - 4, 3, 1,
             fmt::format(R"("Input Dims": [[{}]], "Input type": ["c10::BFloat16"])", elements));
}

std::string KinetoTrace::text() const {
  return R"({"schemaVersion": 1, )" + members + "\n\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n";
}

}  // namespace paceline::testing
