# This entry has no command: race is a program of Paceline's own, and takes its settings from `config`.
description: Paceline's own test for silent data corruption in collectives; its settings go under config
