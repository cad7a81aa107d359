# Which pause is shortest? Any program can report a metric; here the wall time will do.
command: [sleep, "{pause}"]
goal: {minimize: wall_time_s}
trials: 4
cases:
  - {name: long, params: {pause: 0.2}}
  - {name: short, params: {pause: 0.01}}
