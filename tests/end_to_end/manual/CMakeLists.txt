string(REPLACE ":" ";" folders "$ENV{PACELINE_TEST_PATH}")
find_program(PLAIN_PYTHON python3 PATHS ${folders} /usr/bin NO_DEFAULT_PATH REQUIRED)
set(check ${PLAIN_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_manual.py ${PROJECT_SOURCE_DIR} ${PACELINE_BIN_DIR})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  add_test(NAME Manual.Page.${name} COMMAND ${check} page ${page})
  set_tests_properties(Manual.Page.${name} PROPERTIES LABELS program TIMEOUT 600)
endforeach()

add_test(NAME Manual.UsesEveryExample COMMAND ${check} examples)
add_test(NAME Manual.CheckerFindsPlantedFaults
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/planted_faults.sh ${PACELINE_BIN_DIR})
set_tests_properties(Manual.UsesEveryExample Manual.CheckerFindsPlantedFaults PROPERTIES LABELS program)

add_test(NAME Manual.BlocksThatNeedPyTorch COMMAND ${check} pytorch)
set_tests_properties(Manual.BlocksThatNeedPyTorch PROPERTIES LABELS extended TIMEOUT 900 PROCESSORS 2)
