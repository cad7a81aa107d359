paceline_benchmark(search SOURCES search_bench.cpp LINK paceline_simulation)
paceline_benchmark(search_scaling SOURCES scaling.cpp LINK paceline_simulation)
