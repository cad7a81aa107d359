find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
# Only toml++'s headers are used, so that the program needs no more libraries to start.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

paceline_library(paceline_documents PUBLIC paceline_base fmt::fmt PRIVATE yaml-cpp ZLIB::ZLIB paceline_libarchive)
target_include_directories(paceline_documents SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
