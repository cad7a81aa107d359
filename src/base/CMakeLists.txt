# The static node agent links this part, so it may use only header-only libraries.
find_package(nlohmann_json REQUIRED)
paceline_library(paceline_base SOURCES *.cpp PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

find_package(yaml-cpp REQUIRED)
paceline_library(paceline_yaml SOURCES yaml/*.cpp PUBLIC paceline_base PRIVATE yaml-cpp)

# Only toml++'s headers, so that the program needs no more libraries to start.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
paceline_library(paceline_toml SOURCES toml/*.cpp PUBLIC paceline_base PRIVATE fmt::fmt)
target_include_directories(paceline_toml SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
