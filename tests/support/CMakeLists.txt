paceline_library(paceline_test_support SOURCES *.cpp PUBLIC paceline_documents)
target_include_directories(paceline_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set_source_files_properties(places.cpp PROPERTIES COMPILE_DEFINITIONS
  "PACELINE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";PACELINE_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")
