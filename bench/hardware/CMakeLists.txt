paceline_benchmark(hardware_bench SOURCES hardware_bench.cpp LINK made_node
  NEEDS paceline paceline-telemetry nvml_stand_in)
