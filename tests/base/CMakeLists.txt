paceline_test(base_test unit SOURCES *_test.cpp LINK paceline_yaml)

add_test(NAME Layers.EachFolderUsesOnlyThoseBeforeIt
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.sh ${PROJECT_SOURCE_DIR}/src ${PACELINE_ROOMS})
set_tests_properties(Layers.EachFolderUsesOnlyThoseBeforeIt PROPERTIES LABELS program)
