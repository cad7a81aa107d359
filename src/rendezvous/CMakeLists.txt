paceline_library(paceline_rendezvous PUBLIC paceline_job Threads::Threads)
