find_package(GTest REQUIRED)
include(GoogleTest)

foreach(group unit_tests program_tests extended_tests benchmarks fuzzers)
  add_custom_target(${group})
endforeach()

paceline_precompile(precompiled_test_headers tests/support/precompiled.h -O0)
target_link_libraries(precompiled_test_headers PRIVATE GTest::gmock)

function(paceline_development_program name directory)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "SOURCES;LINK;NEEDS")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  if(ARG_NEEDS)
    add_dependencies(${name} ${ARG_NEEDS})
  endif()
endfunction()

# paceline_test(NAME KIND SOURCES globs... [LINK targets...] [NEEDS targets...] [ONE_TEST])
#   unit      calls the code in its own process; also runs under the sanitizers
#   program   runs the built programs, with Debian's packages alone
#   extended  needs conda-forge or a test bed
# With ONE_TEST, CTest runs the program as a single test, so that a test bed starts only once. With NO_TEST the
# caller adds the tests.
function(paceline_test name kind)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "ONE_TEST;NO_TEST" "" "")
  paceline_development_program(${name} test-bin ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE paceline_test_support GTest::gmock GTest::gtest_main)
  # Optimising test code doubles its compile time and saves nothing.
  target_compile_options(${name} PRIVATE -O0 -pthread)
  target_precompile_headers(${name} REUSE_FROM precompiled_test_headers)
  if(ARG_ONE_TEST)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS ${kind} TIMEOUT 1200)
  elseif(NOT ARG_NO_TEST)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
      PROPERTIES LABELS ${kind} TIMEOUT 600)
  endif()
  add_dependencies(${kind}_tests ${name})
endfunction()

# paceline_test_library(NAME ...) is a `paceline_library` of helpers for tests, which is not worth optimising.
function(paceline_test_library name)
  paceline_library(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC paceline_test_support)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

# paceline_benchmark(NAME SOURCES globs... [LINK targets...] [NEEDS targets...])
# `make bench` runs each with no arguments; it exits non-zero when it misses its target.
function(paceline_benchmark name)
  paceline_development_program(${name} bench-bin ${ARGN})
  target_link_libraries(${name} PRIVATE paceline_test_support)
  add_dependencies(benchmarks ${name})
endfunction()

# paceline_fuzzer(NAME SOURCES globs... [LINK targets...])
# Outside the fuzz preset the sources are only compiled, so that they cannot rot.
function(paceline_fuzzer name)
  if(PACELINE_FUZZ)
    paceline_development_program(${name} fuzz-bin ${ARGN})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
  else()
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LINK")
    file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
    add_library(${name} OBJECT ${sources})
    target_link_libraries(${name} PRIVATE ${ARG_LINK})
    target_compile_options(${name} PRIVATE -O0)
    add_dependencies(program_tests ${name})
  endif()
endfunction()
