find_package(ZLIB REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
paceline_library(paceline_logs SOURCES *.cpp formats/*.cpp
  PUBLIC paceline_experiment paceline_stats
  PRIVATE PkgConfig::RE2 PkgConfig::ZSTD ZLIB::ZLIB)
paceline_embed(paceline_logs signatures.yaml)
