paceline_benchmark(engine_overhead SOURCES overhead.cpp NEEDS paceline)
paceline_benchmark(engine_triage SOURCES triage.cpp LINK paceline_simulation)
paceline_benchmark(engine_memory SOURCES memory.cpp NEEDS paceline)
paceline_benchmark(engine_stopping SOURCES stopping.cpp NEEDS paceline)
