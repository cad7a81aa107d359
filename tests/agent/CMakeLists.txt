paceline_test(agent_test unit SOURCES agent_test.cpp slurm_variables_test.cpp streams_test.cpp LINK paceline_agent)
