set(folder ${PROJECT_BINARY_DIR}/test-programs/pretend-gpu)

# One library is both the driver and the runtime, so that they share their state.
add_library(pretend_cuda SHARED driver.cpp kernel.cpp redirect.cpp runtime.cpp streams.cpp)
target_link_libraries(pretend_cuda PRIVATE Threads::Threads)
target_link_options(pretend_cuda PRIVATE LINKER:-z,nodelete,-Bsymbolic)
set_target_properties(pretend_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder})
add_custom_command(TARGET pretend_cuda POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${folder}/libcudart.so.12)

add_library(pretend_nvml SHARED nvml.cpp)
set_target_properties(pretend_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder})

paceline_library(pretend_gpu_bed SOURCES bed.cpp PUBLIC paceline_test_support)
add_dependencies(pretend_gpu_bed pretend_cuda pretend_nvml)
