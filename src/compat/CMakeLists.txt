pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
paceline_library(paceline_compat PUBLIC paceline_report PRIVATE paceline_logs PkgConfig::SODIUM)

configure_file(aorta/aorta.py ${PACELINE_BIN_DIR}/aorta COPYONLY)
