# The build folder is laid out like an installation, so the program finds its parts in one way.
set(PACELINE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(PACELINE_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/libexec/paceline)

# paceline_unite(TARGET [FOLDER...]) compiles the target's sources as one unit, and each named subfolder as another.
# Parsing the same headers and instantiating the same templates for each small file would take most of the build's
# time. A source with options of its own is compiled alone.
function(paceline_unite target)
  if(NOT PACELINE_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${target})
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources ${folder}/*.cpp)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# paceline_precompile(NAME HEADER OPTION) makes a target whose precompiled HEADER serves those that get the same options.
# Some libraries bring -pthread, so all get it.
file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
function(paceline_precompile name header option)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/generated/empty.cpp)
  target_compile_options(${name} PRIVATE ${option} -pthread)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/${header})
endfunction()

# paceline_optimise(LEVEL TARGET...) compiles the targets at that level, with the standard headers precompiled for it.
# The sanitizers and fuzzers keep their own level.
function(paceline_optimise level)
  set(headers precompiled_headers${level})
  if(PACELINE_SANITIZE)
    set(level "")
  endif()
  paceline_precompile(${headers} cmake/standard_headers.h "${level}")
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE ${level} -pthread)
    target_precompile_headers(${target} REUSE_FROM ${headers})
  endforeach()
endfunction()

# paceline_library(NAME [SOURCES globs...] [PUBLIC targets...] [PRIVATE targets...] [UNITS subfolders...])
# Without SOURCES it takes every .cpp file in and below the folder, less main.cpp and less the folders that have a
# CMakeLists.txt of their own.
function(paceline_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;PUBLIC;PRIVATE;UNITS")
  if(ARG_SOURCES)
    file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
    list(REMOVE_ITEM sources main.cpp)
    get_directory_property(folders SUBDIRECTORIES)
    foreach(folder IN LISTS folders)
      cmake_path(RELATIVE_PATH folder)
      list(FILTER sources EXCLUDE REGEX "^${folder}/")
    endforeach()
  endif()
  add_library(${name} STATIC ${sources})
  paceline_unite(${name} ${ARG_UNITS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# Puts a helper program or library where `installed_file` looks for it. A helper runs on nodes that lack Paceline's
# libraries, and beside vendors' libraries that need their own C++ runtime, so it may need only libc.
function(paceline_helper target)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PACELINE_LIBEXEC_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${PACELINE_LIBEXEC_DIR}
    SKIP_BUILD_RPATH ON)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE AND NOT PACELINE_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  endif()
endfunction()

# Makes data/FILE, or a FILE given by its full path, available to TARGET as a string literal:
#   #include "data/NAME.inc"
function(paceline_embed target file)
  cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/data OUTPUT_VARIABLE source)
  cmake_path(GET source FILENAME file)
  file(READ ${source} content)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/data/${file}.inc
    CONTENT "R\"embedded(@content@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()

# Makes every data/FOLDER/*.yaml available to TARGET as a list of {"NAME.yaml", "text"} pairs:
#   #include "data/FOLDER.inc"
function(paceline_embed_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/${folder}/*.yaml)
  set(pairs "")
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME file)
    file(READ ${source} content)
    string(APPEND pairs "{\"${file}\", R\"embedded(${content})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/data/${folder}.inc CONTENT "@pairs@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()
