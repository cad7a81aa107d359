# Like race, this is a program of Paceline's own.
description: Paceline's own check of each GPU's compute and memory speed, or else the CPUs'; its settings go under config
