paceline_benchmark(cloudai_dry_run SOURCES dry_run.cpp NEEDS paceline)
