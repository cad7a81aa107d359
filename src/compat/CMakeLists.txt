pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
paceline_library(paceline_compat PUBLIC paceline_report PRIVATE paceline_logs PkgConfig::SODIUM)

# Only its headers: the library is loaded by the one command that uploads.
pkg_check_modules(MONGOC REQUIRED libmongoc-1.0)
set_source_files_properties(madengine/results/mongo_client.cpp PROPERTIES INCLUDE_DIRECTORIES "${MONGOC_INCLUDE_DIRS}")

configure_file(aorta/aorta.py ${PACELINE_BIN_DIR}/aorta COPYONLY)

foreach(file list_models.py node.sh tools.yaml)
  paceline_embed(paceline_compat madengine/${file})
endforeach()
