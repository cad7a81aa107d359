find_package(ZLIB REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
paceline_library(paceline_logs SOURCES *.cpp formats/*.cpp
  PUBLIC paceline_experiment paceline_stats
  PRIVATE PkgConfig::RE2 PkgConfig::ZSTD ZLIB::ZLIB)
paceline_embed(paceline_logs signatures.yaml)
