paceline_test(hardware_notes_test unit SOURCES notes_test.cpp LINK paceline_engine)
paceline_test(hardware_program_test program SOURCES program_test.cpp LINK made_node paceline_agent
  NEEDS ${all_programs} nvml_stand_in)
