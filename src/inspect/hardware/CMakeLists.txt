# A target of its own, so that paceline-telemetry does without libdw.
paceline_library(paceline_inspect_hardware PUBLIC paceline_base)
