# The static node agent links this part, so it may use only header-only libraries.
find_package(nlohmann_json REQUIRED)
paceline_library(paceline_base SOURCES *.cpp PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

find_package(yaml-cpp REQUIRED)
paceline_library(paceline_yaml SOURCES yaml/*.cpp PUBLIC paceline_base PRIVATE yaml-cpp)
