paceline_test(traced_gloo_test extended SOURCES *_test.cpp NEEDS paceline paceline-recorder)
