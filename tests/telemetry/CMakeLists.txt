paceline_test(telemetry_test program SOURCES telemetry_test.cpp LINK trace_formats_support
  NEEDS ${all_programs} nvml_stand_in amd_smi_stand_in rocm_smi_stand_in)
