# inspected_program(NAME SOURCE OPTION...) is a program to be looked into.
function(inspected_program name source)
  add_executable(inspected_${name} programs/${source})
  target_compile_options(inspected_${name} PRIVATE -g -D_GNU_SOURCE ${ARGN})
  target_link_libraries(inspected_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(inspected_${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs/inspect
    # The compiler's cache would make the source's path relative, and tests compare it.
    C_COMPILER_LAUNCHER "")
  add_dependencies(inspected_programs inspected_${name})
endfunction()

add_custom_target(inspected_programs)
pkg_check_modules(inspected_mpi REQUIRED IMPORTED_TARGET ompi-c)
inspected_program(fragile fragile.c)
foreach(name waits steps)
  inspected_program(${name}-plain ${name}.c -O0)
  inspected_program(${name}-optimised ${name}.c -O2)
  inspected_program(${name}-framed ${name}.c -O2 -fno-omit-frame-pointer)
endforeach()
foreach(way plain optimised framed)
  target_link_libraries(inspected_steps-${way} PRIVATE PkgConfig::inspected_mpi)
endforeach()

paceline_test_library(inspect_test_support SOURCES support/*.cpp PUBLIC paceline_inspect GTest::gmock)
paceline_test(inspect_test unit SOURCES *_test.cpp LINK paceline_inspect)
paceline_test(inspect_program_test program SOURCES program/*_test.cpp LINK inspect_test_support
  NEEDS inspected_programs)
paceline_test(inspect_extended_test extended SOURCES extended/*_test.cpp LINK inspect_test_support
  NEEDS inspected_programs)
paceline_fuzzer(python_stack_fuzzer SOURCES python_stack_fuzzer.cpp LINK paceline_inspect)
