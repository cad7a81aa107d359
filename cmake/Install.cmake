# The folders' names are fixed, because the program finds its parts relative to itself.
set(share ${PROJECT_BINARY_DIR}/share/paceline)
set(generated ${PROJECT_BINARY_DIR}/generated/install)
set(readable OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
set(runnable ${readable} OWNER_EXECUTE GROUP_EXECUTE WORLD_EXECUTE)
set(CMAKE_INSTALL_MESSAGE NEVER)

file(MAKE_DIRECTORY ${share} ${generated}/links ${generated}/bin ${PACELINE_BIN_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/examples ${share}/examples SYMBOLIC)

install(TARGETS paceline DESTINATION bin)
if(PACELINE_CONDA)
  # Only `paceline` is told where these libraries are, and no variable is set, so a job never gets them.
  set_target_properties(paceline PROPERTIES INSTALL_RPATH $ORIGIN/../lib/paceline)
  install(CODE "execute_process(COMMAND [[${PROJECT_SOURCE_DIR}/scripts/bundle-libraries.sh]] [[${PACELINE_CONDA}]]
    [[$<TARGET_FILE:paceline>]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)")
endif()
install(DIRECTORY ${PACELINE_LIBEXEC_DIR} DESTINATION libexec FILE_PERMISSIONS ${runnable})
install(FILES src/recorder/include/paceline.h DESTINATION include)

# Not under doc/, which slim images leave out, since `paceline demo` runs one.
install(DIRECTORY examples DESTINATION share/paceline
  PATTERN "*.sh" PERMISSIONS ${runnable} PATTERN __pycache__ EXCLUDE)
file(CREATE_LINK ../../paceline/examples ${generated}/examples SYMBOLIC)
install(FILES README.md CONTRIBUTING.md LICENSE ${generated}/examples DESTINATION share/doc/paceline)
install(FILES cmake/copyright.txt DESTINATION share/doc/paceline RENAME copyright)
# The manual links to the built-in data, as models for users' own files.
install(DIRECTORY docs data DESTINATION share/doc/paceline)

# The replaced tools' names stay off PATH, where the tools themselves may be, unless the component is asked for.
# `aorta` is a script that looks for `paceline` beside itself.
install(PROGRAMS ${PACELINE_BIN_DIR}/aorta DESTINATION libexec/paceline/links)
foreach(name paceline cloudai madengine)
  file(CREATE_LINK ../../../bin/paceline ${generated}/links/${name} SYMBOLIC)
  install(FILES ${generated}/links/${name} DESTINATION libexec/paceline/links)
endforeach()
foreach(name aorta cloudai madengine)
  file(CREATE_LINK ../libexec/paceline/links/${name} ${generated}/bin/${name} SYMBOLIC)
  install(FILES ${generated}/bin/${name} DESTINATION bin COMPONENT links EXCLUDE_FROM_ALL)
endforeach()
foreach(name cloudai madengine)
  file(CREATE_LINK paceline ${PACELINE_BIN_DIR}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${generated}/paceline.1.gz ${generated}/paceline ${generated}/_paceline
  COMMAND $<TARGET_FILE:paceline> manual > paceline.1
  COMMAND gzip -9nf paceline.1
  COMMAND $<TARGET_FILE:paceline> completion bash > paceline
  COMMAND $<TARGET_FILE:paceline> completion zsh > _paceline
  WORKING_DIRECTORY ${generated} DEPENDS paceline COMMENT "Writing the man page and the completions")
add_custom_target(man_and_completions ALL DEPENDS ${generated}/paceline.1.gz)
install(FILES ${generated}/paceline.1.gz DESTINATION share/man/man1)
install(FILES ${generated}/paceline DESTINATION share/bash-completion/completions)

install(CODE "set(generated [[${generated}]])\nset(strip [[${CMAKE_STRIP}]])")
install(CODE [[
  # Debian's zsh looks in one folder below /usr and in the other below /usr/local.
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL "/usr" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()
  file(INSTALL "${generated}/_paceline" DESTINATION "${CMAKE_INSTALL_PREFIX}/share/zsh/${zsh_folder}" MESSAGE_NEVER
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)

  # CMake strips only what it installs as a target. Symbols stay, since sampled stacks show the recorder's.
  if(CMAKE_INSTALL_DO_STRIP)
    file(GLOB helpers LIST_DIRECTORIES false "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/libexec/paceline/*")
    foreach(helper IN LISTS helpers)
      file(READ "${helper}" magic LIMIT 4 HEX)
      if(magic STREQUAL "7f454c46")
        execute_process(COMMAND "${strip}" --strip-debug "${helper}" COMMAND_ERROR_IS_FATAL ANY)
      endif()
    endforeach()
  endif()
]])
