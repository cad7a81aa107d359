# The GPU libraries are one library under each vendor's names, in a folder for LD_LIBRARY_PATH.
add_library(race_stand_in MODULE gpu_libraries/runtime.cpp gpu_libraries/libraries.cpp
  gpu_libraries/driver.cpp gpu_libraries/ptx.cpp)
target_include_directories(race_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(race_stand_in PRIVATE -O0 -Wno-unknown-pragmas)
foreach(link
    nvidia/libcudart.so.13 nvidia/libnccl.so.2 nvidia/libcublas.so.13
    amd/libamdhip64.so.7 amd/librccl.so.1 amd/librocblas.so.5
    runtime-only/libcudart.so.13 driver-only/libcuda.so.1)
  cmake_path(GET link PARENT_PATH folder)
  add_custom_command(TARGET race_stand_in POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:race_stand_in> ${link})
endforeach()

# The second needs the first, and does not say where it is.
add_library(race_driverless SHARED gpu_libraries/driverless.cpp)
add_library(race_needy MODULE gpu_libraries/driverless.cpp)
target_link_libraries(race_needy PRIVATE race_driverless)
target_link_options(race_needy PRIVATE LINKER:--no-as-needed)
set_target_properties(race_needy PROPERTIES SKIP_BUILD_RPATH ON)

# The stand-in for what the real NCCL cannot show here, once as NCCL and once as RCCL.
add_library(recorder_stand_in_code OBJECT nccl/nccl.cpp nccl/profiler.cpp)
set_target_properties(recorder_stand_in_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(recorder_stand_in_code PRIVATE -O0)
add_library(recorder_stand_in SHARED $<TARGET_OBJECTS:recorder_stand_in_code>)
add_library(recorder_stand_in_amd SHARED $<TARGET_OBJECTS:recorder_stand_in_code> nccl/hip.c)
set_target_properties(recorder_stand_in PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
set_target_properties(recorder_stand_in_amd PROPERTIES OUTPUT_NAME rccl SOVERSION 1)
set_target_properties(recorder_stand_in recorder_stand_in_amd PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs/recorder)

# PyTorch's CUDA library lies beside the pretend GPU's. Like the real one, it calls its own functions through the loader.
add_library(stand_in_torch_cuda SHARED torch/torch_cuda.cpp)
target_link_libraries(stand_in_torch_cuda PRIVATE pretend_cuda Threads::Threads)
target_compile_options(stand_in_torch_cuda PRIVATE -O0)
set_target_properties(stand_in_torch_cuda PROPERTIES OUTPUT_NAME torch_cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs/pretend-gpu)

# Each GPU monitoring library has a folder to itself, which a test puts on the library path.
foreach(stand_in nvml:libnvidia-ml.so.1 amd_smi:libamd_smi.so rocm_smi:librocm_smi64.so)
  string(REPLACE ":" ";" stand_in ${stand_in})
  list(GET stand_in 0 name)
  list(GET stand_in 1 file)
  add_library(${name}_stand_in MODULE gpu_monitors/${name}.cpp)
  set_target_properties(${name}_stand_in PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin/stand-ins/${name})
endforeach()
target_sources(nvml_stand_in PRIVATE gpu_monitors/nvml_health.cpp)
