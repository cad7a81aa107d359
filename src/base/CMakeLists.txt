add_subdirectory(documents)

# The static node agent links this target, so it may use only header-only libraries.
find_package(nlohmann_json REQUIRED)
paceline_library(paceline_base PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# A static program cannot load libraries, so these files stay out of the unit that the agent links.
set_source_files_properties(gpu_libraries.cpp shared_library.cpp PROPERTIES UNITY_GROUP loading)
