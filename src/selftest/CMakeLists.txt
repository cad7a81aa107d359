paceline_library(paceline_selftest SOURCES *.cpp PUBLIC paceline_agent PRIVATE paceline_documents)
paceline_embed(paceline_selftest selftest_variables.yaml)

# The jobs that it runs. The native one is a program of its own for the same reason as race.
file(GLOB job_sources CONFIGURE_DEPENDS job/*.cpp)
add_executable(paceline-selftest ${job_sources})
paceline_unite(paceline-selftest)
target_link_libraries(paceline-selftest PRIVATE paceline_race)
paceline_helper(paceline-selftest)
configure_file(job/pytorch_job.py ${PACELINE_LIBEXEC_DIR}/selftest_pytorch_job.py COPYONLY)
