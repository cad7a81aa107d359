add_test(NAME Shells.CompleteAndDocumentEveryCommand COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shells.sh ${PACELINE_BIN_DIR})
set_tests_properties(Shells.CompleteAndDocumentEveryCommand PROPERTIES LABELS program TIMEOUT 120)

foreach(way deb tarball clone)
  add_test(NAME Installed.From.${way}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${PACELINE_WERROR})
  # Where HEAD is not what was built, the clone has to be compiled.
  set_tests_properties(Installed.From.${way} PROPERTIES LABELS extended TIMEOUT 1800 RESOURCE_LOCK cpack)
endforeach()

# `make test-extended` makes the .tar.gz first.
set(tarball ${PROJECT_BINARY_DIR}/packages/paceline-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}.tar.gz)
add_test(NAME Download.NeedsNothingNewerThanGlibc228AndHasItsLicences
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/download_files.sh ${tarball} ${PACELINE_BIN_DIR}/paceline)
set_tests_properties(Download.NeedsNothingNewerThanGlibc228AndHasItsLicences PROPERTIES LABELS extended)
foreach(system glibc228 debian13)
  add_test(NAME Download.RunsIn.${system} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/download_in_root.sh ${tarball} ${system})
  set_tests_properties(Download.RunsIn.${system} PROPERTIES LABELS extended TIMEOUT 600)
endforeach()

add_test(NAME Packages.ComeThroughMicromambaOrAreNamed
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/missing_packages.sh ${PROJECT_SOURCE_DIR})
set_tests_properties(Packages.ComeThroughMicromambaOrAreNamed PROPERTIES LABELS program)
