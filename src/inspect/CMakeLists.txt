add_subdirectory(hardware)

# A program with the property PACELINE_STATIC, such as the agent, gets libdw's archive and those that it needs.
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)
set(archives -l:libdw.a -l:libelf.a -l:libbz2.a -l:liblzma.a -l:libz.a)
if(libdw_VERSION VERSION_GREATER_EQUAL 0.189)
  list(APPEND archives -l:libzstd.a)
endif()
# native/binary.cpp answers libdw's request for its debuginfod client.
list(APPEND archives -Wl$<COMMA>--wrap=dlopen)
paceline_library(paceline_inspect UNITS native python PUBLIC paceline_inspect_hardware
  PRIVATE "$<IF:$<BOOL:$<TARGET_PROPERTY:PACELINE_STATIC>>,${archives},PkgConfig::libdw>" Threads::Threads)
