pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
paceline_library(paceline_compat PUBLIC paceline_report PRIVATE paceline_logs PkgConfig::SODIUM)

target_link_libraries(paceline_compat PUBLIC paceline_toml)
paceline_embed(paceline_compat cloudai_node_facts.sh)
paceline_embed(paceline_compat cloudai_mpi_pods.sh)
# The CloudAI door only reads small files and writes scripts; more optimisation would only slow the build.
file(GLOB_RECURSE cloudai_sources cloudai/*.cpp)
set_source_files_properties(${cloudai_sources} PROPERTIES COMPILE_OPTIONS -O1)

# Only its headers: the library is loaded by the one command that uploads.
pkg_check_modules(MONGOC REQUIRED libmongoc-1.0)
set_source_files_properties(madengine/results/mongo_client.cpp PROPERTIES INCLUDE_DIRECTORIES "${MONGOC_INCLUDE_DIRS}")

configure_file(aorta/aorta.py ${PACELINE_BIN_DIR}/aorta COPYONLY)

foreach(file list_models.py node.sh tools.yaml)
  paceline_embed(paceline_compat madengine/${file})
endforeach()
