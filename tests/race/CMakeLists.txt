# One library under each vendor's names, in a folder for LD_LIBRARY_PATH.
add_library(race_stand_in MODULE stand_in/runtime.cpp stand_in/libraries.cpp)
target_compile_options(race_stand_in PRIVATE -O0)
foreach(link
    nvidia/libcudart.so.13 nvidia/libnccl.so.2 nvidia/libcublas.so.13
    amd/libamdhip64.so.7 amd/librccl.so.1 amd/librocblas.so.5
    runtime-only/libcudart.so.13)
  cmake_path(GET link PARENT_PATH folder)
  add_custom_command(TARGET race_stand_in POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:race_stand_in> ${link})
endforeach()

# The second needs the first, and does not say where it is.
add_library(race_driverless SHARED stand_in/driverless.cpp)
add_library(race_needy MODULE stand_in/driverless.cpp)
target_link_libraries(race_needy PRIVATE race_driverless)
target_link_options(race_needy PRIVATE LINKER:--no-as-needed)
set_target_properties(race_needy PROPERTIES SKIP_BUILD_RPATH ON)

paceline_library(race_test_support SOURCES ranks.cpp PUBLIC paceline_test_support paceline_race_rank)
target_compile_options(race_test_support PRIVATE -O0)

paceline_test(race_unit_test unit SOURCES settings_test.cpp detector_test.cpp session_test.cpp
  LINK race_test_support)
paceline_test(race_program_test program SOURCES program_test.cpp libraries_test.cpp
  LINK race_test_support NEEDS paceline paceline-race race_stand_in race_needy)
paceline_test(race_extended_test extended SOURCES extended_test.cpp
  LINK race_test_support NEEDS paceline paceline-race race_stand_in)
