find_package(Eigen3 REQUIRED NO_MODULE)
paceline_library(paceline_stats PRIVATE Eigen3::Eigen)
