# Like race, this is a program of Paceline's own.
description: Paceline's own check of the bandwidth and latency between two nodes; its settings go under config
