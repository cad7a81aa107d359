# It lies beside the pretend GPU's libraries. Like the real one, it calls its own functions through the loader.
add_library(stand_in_torch_cuda SHARED stand_in/torch_cuda.cpp)
target_link_libraries(stand_in_torch_cuda PRIVATE pretend_cuda Threads::Threads)
target_compile_options(stand_in_torch_cuda PRIVATE -O0)
set_target_properties(stand_in_torch_cuda PROPERTIES OUTPUT_NAME torch_cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs/pretend-gpu)

paceline_test(traced_pytorch_test extended SOURCES *_test.cpp LINK pretend_gpu_bed
  NEEDS paceline paceline-recorder stand_in_torch_cuda)
