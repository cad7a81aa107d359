pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
paceline_library(paceline_report PUBLIC paceline_engine PRIVATE paceline_logs PkgConfig::ARCHIVE PkgConfig::RE2)
set_source_files_properties(bundle/bundle.cpp PROPERTIES COMPILE_DEFINITIONS PACELINE_VERSION="${PROJECT_VERSION}")
