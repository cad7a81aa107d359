paceline_benchmark(diagnose_bench SOURCES *.cpp LINK trace_simulation NEEDS paceline)
