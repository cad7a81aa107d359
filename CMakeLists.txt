cmake_minimum_required(VERSION 3.25)
project(paceline VERSION 0.1.0 LANGUAGES C CXX)

option(PACELINE_TESTS "Define the tests and benchmarks" OFF)
option(PACELINE_UNITY "Compile each folder as one unit" ON)
option(PACELINE_WERROR "Treat compiler warnings as errors" OFF)
option(PACELINE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PACELINE_FUZZ "Instrument for libFuzzer (needs clang)" OFF)

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)

add_library(paceline_libarchive INTERFACE)
if(PACELINE_CONDA)
  # conda-forge's shared libarchive would bring OpenSSL, libxml2 and ICU, for formats that Paceline does not read.
  target_link_libraries(paceline_libarchive INTERFACE -l:libarchive.a zstd lz4 lzma bz2 z)
else()
  target_link_libraries(paceline_libarchive INTERFACE PkgConfig::ARCHIVE)
endif()

# A folder uses only the folders before it.
set(PACELINE_ROOMS base stats job experiment logs recorder inspect trace telemetry rendezvous race agent workloads launch engine
  report driver doors selftest cli)
foreach(room IN LISTS PACELINE_ROOMS)
  add_subdirectory(src/${room})
endforeach()

paceline_optimise(-O2 paceline_base paceline_documents paceline_inspect paceline_logs paceline_stats paceline_trace paceline_trace_live)
# These targets handle small files and wait for other programs, so -O2 would only make the first build longer.
# race's loops over buffers have a level of their own.
paceline_optimise(-Og paceline paceline_agent paceline_doors paceline_driver paceline_engine paceline_experiment
  paceline_job paceline_launch paceline_race paceline_race_settings paceline_rendezvous paceline_report
  paceline_selftest paceline_workloads paceline-race paceline-selftest paceline-telemetry)

include(cmake/Install.cmake)
include(cmake/Package.cmake)

if(PACELINE_TESTS)
  enable_testing()
  include(cmake/Tests.cmake)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
