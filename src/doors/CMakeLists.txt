paceline_library(paceline_doors UNITS aorta cloudai madengine PUBLIC paceline_driver PRIVATE PkgConfig::SODIUM)

# Only the headers of MongoDB's client are needed: the one command that uploads loads the library.
pkg_check_modules(MONGOC REQUIRED libmongoc-1.0)
target_include_directories(paceline_doors SYSTEM PRIVATE ${MONGOC_INCLUDE_DIRS})

configure_file(aorta/aorta.py ${PACELINE_BIN_DIR}/aorta COPYONLY)
foreach(file aorta.yaml cloudai_node_facts.sh madengine/list_models.py madengine/node.sh)
  paceline_embed(paceline_doors ${file})
endforeach()
paceline_embed_folder(paceline_doors madengine)
paceline_embed(paceline_doors cloudai_keys.yaml)
paceline_embed(paceline_doors cloudai_start_script.sh)
paceline_embed_folder(paceline_doors cloudai)
