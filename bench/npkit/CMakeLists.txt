paceline_benchmark(npkit_export_bench SOURCES *.cpp LINK trace_formats_support NEEDS paceline)
