paceline_benchmark(search SOURCES search_bench.cpp LINK paceline_simulation)
