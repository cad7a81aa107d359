paceline_library(paceline_logs PUBLIC paceline_experiment paceline_stats PRIVATE PkgConfig::RE2)
paceline_embed(paceline_logs signatures.yaml)
paceline_embed(paceline_logs serving_labels.yaml)
# In one large unit GCC's budget for inlining runs out, which makes reading a log a quarter slower.
target_compile_options(paceline_logs PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
