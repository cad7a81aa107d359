paceline_benchmark(logs_bench SOURCES *.cpp LINK paceline_logs NEEDS paceline)
