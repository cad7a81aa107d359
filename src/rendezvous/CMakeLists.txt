paceline_library(paceline_rendezvous PUBLIC paceline_job fmt::fmt Threads::Threads)
