add_test(NAME Shells.CompleteAndDocumentEveryCommand COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shells.sh ${PACELINE_BIN_DIR})
set_tests_properties(Shells.CompleteAndDocumentEveryCommand PROPERTIES LABELS program TIMEOUT 120)

foreach(way deb tarball clone)
  add_test(NAME Installed.From.${way}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${PACELINE_WERROR})
  # Where HEAD is not what was built, the clone has to be compiled.
  set_tests_properties(Installed.From.${way} PROPERTIES LABELS extended TIMEOUT 1800 RESOURCE_LOCK cpack)
endforeach()
