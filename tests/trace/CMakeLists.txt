# Optimised, unlike the tests, since it plays thousands of ranks.
paceline_library(trace_simulation SOURCES simulation/*.cpp PUBLIC paceline_trace)
target_include_directories(trace_simulation PUBLIC .)

find_package(MPI REQUIRED COMPONENTS C)
paceline_development_program(faulty_job test-bin SOURCES program/faulty_job.c LINK MPI::MPI_C)
paceline_development_program(paced_job test-bin SOURCES program/paced_job.c LINK MPI::MPI_C)

paceline_test(trace_test unit SOURCES *_test.cpp LINK trace_simulation)
paceline_test(diagnose_test program SOURCES program/*_test.cpp LINK trace_simulation NEEDS paceline paceline-recorder faulty_job paced_job)
paceline_test(diagnose_gloo_test extended SOURCES extended/*_test.cpp NEEDS paceline)

paceline_fuzzer(flight_recorder_fuzzer SOURCES fuzz/flight_recorder_fuzzer.cpp LINK paceline_trace)
paceline_fuzzer(diagnosis_fuzzer SOURCES fuzz/diagnosis_fuzzer.cpp LINK paceline_trace)
