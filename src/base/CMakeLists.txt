find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
# Only toml++'s headers are used, so that the program needs no more libraries to start.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

paceline_library(paceline_base PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS}
  SHARED yaml-cpp fmt::fmt ZLIB::ZLIB PkgConfig::ZSTD)
target_include_directories(paceline_base SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
