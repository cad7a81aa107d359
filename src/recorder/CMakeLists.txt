# This library enters users' images, so it uses C++ the language but nothing of its runtime.
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(paceline-recorder MODULE ${sources})
paceline_helper(paceline-recorder)
target_include_directories(paceline-recorder PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(paceline-recorder PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# Always optimised: `dlsym` must end in a jump. Packing a record's fields into vectors only slows the hot path.
target_compile_options(paceline-recorder PRIVATE -O2 -g1 -foptimize-sibling-calls -fno-tree-slp-vectorize -fno-exceptions -fno-rtti
  -fasynchronous-unwind-tables -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
set_source_files_properties(torch/exceptions.cpp PROPERTIES COMPILE_OPTIONS -fexceptions)
# NCCL closes its profiler plugin with the last communicator, hence nodelete. Before glibc 2.34 the loader's and
# the threads' functions were in files of their own.
target_link_options(paceline-recorder PRIVATE -nodefaultlibs -fno-sanitize=all
  LINKER:-z,defs,-z,nodelete,-z,now,-Bsymbolic,--no-as-needed)
# With a name of its own, NCCL finds the preloaded library as its plugin without a path.
target_link_options(paceline-recorder PRIVATE LINKER:-soname,$<TARGET_FILE_NAME:paceline-recorder>)
target_link_libraries(paceline-recorder PRIVATE -l:libdl.so.2 -l:libpthread.so.0 c gcc)

configure_file(include/paceline.h ${PROJECT_BINARY_DIR}/include/paceline.h COPYONLY)
