pkg_check_modules(attached_open_mpi REQUIRED IMPORTED_TARGET ompi-c)
pkg_check_modules(attached_mpich REQUIRED mpich)
find_library(MPICH_LIBRARY NAMES mpich mpi HINTS ${attached_mpich_LIBRARY_DIRS} REQUIRED)
paceline_development_program(attached_openmpi test-bin SOURCES programs/faulty_job.c LINK PkgConfig::attached_open_mpi)
paceline_development_program(attached_mpich test-bin SOURCES programs/faulty_job.c LINK ${MPICH_LIBRARY})
target_include_directories(attached_mpich SYSTEM PRIVATE ${attached_mpich_INCLUDE_DIRS})
foreach(program attached_openmpi attached_mpich)
  target_compile_options(${program} PRIVATE -g -O0)
  target_link_libraries(${program} PRIVATE Threads::Threads)
endforeach()

paceline_test_library(attach_test_support SOURCES faulty_job.cpp PUBLIC paceline_inspect GTest::gmock)
paceline_test(attach_program_test program SOURCES local_test.cpp LINK attach_test_support
  NEEDS paceline attached_openmpi attached_mpich)
paceline_test(attach_extended_test extended SOURCES extended_test.cpp
  LINK attach_test_support paceline_agent pretend_gpu_bed NEEDS paceline)
