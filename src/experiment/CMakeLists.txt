pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
paceline_library(paceline_experiment SOURCES *.cpp PUBLIC paceline_yaml fmt::fmt PRIVATE PkgConfig::RE2)
