find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(paceline ${sources})
paceline_unite(paceline)
set_target_properties(paceline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PACELINE_BIN_DIR})
target_compile_definitions(paceline PRIVATE PACELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(paceline PRIVATE paceline_doors paceline_selftest paceline_race_settings CLI11::CLI11)
