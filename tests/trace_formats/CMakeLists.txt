find_package(ZLIB REQUIRED)

paceline_library(trace_formats_support SOURCES support/*.cpp PUBLIC paceline_trace paceline_test_support)

paceline_test(trace_formats_test unit SOURCES npkit_test.cpp kineto_test.cpp export_test.cpp
  LINK trace_formats_support ZLIB::ZLIB)

# Each stand-in has a folder to itself, which a test puts on the library path.
foreach(stand_in nvml:libnvidia-ml.so.1 amd_smi:libamd_smi.so rocm_smi:librocm_smi64.so)
  string(REPLACE ":" ";" stand_in ${stand_in})
  list(GET stand_in 0 name)
  list(GET stand_in 1 file)
  add_library(${name}_stand_in MODULE stand_ins/${name}.cpp)
  set_target_properties(${name}_stand_in PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin/stand-ins/${name})
endforeach()

paceline_test(trace_formats_program_test program SOURCES telemetry_test.cpp export_command_test.cpp
  LINK trace_formats_support
  NEEDS paceline paceline-recorder paceline-telemetry nvml_stand_in amd_smi_stand_in rocm_smi_stand_in)

paceline_test(trace_formats_pytorch_test extended SOURCES pytorch_test.cpp LINK trace_formats_support NEEDS paceline)

foreach(format npkit kineto telemetry)
  paceline_fuzzer(${format}_fuzzer SOURCES fuzz/${format}.cpp LINK trace_formats_support)
endforeach()
