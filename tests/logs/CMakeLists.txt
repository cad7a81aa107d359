find_package(ZLIB REQUIRED)

paceline_test(logs_test unit SOURCES *_test.cpp samples.cpp
  LINK paceline_logs PkgConfig::RE2 PkgConfig::ARCHIVE ZLIB::ZLIB)
paceline_test(logs_program_test program SOURCES program/*.cpp samples.cpp LINK paceline_logs NEEDS paceline)
paceline_fuzzer(log_fuzzer SOURCES log_fuzzer.cpp LINK paceline_logs)
