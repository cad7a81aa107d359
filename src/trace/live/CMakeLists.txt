# The static node agent links this part of the trace's code, to watch a running job.
paceline_library(paceline_trace_live PUBLIC paceline_base)
