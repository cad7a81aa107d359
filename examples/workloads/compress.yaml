description: How small gzip makes a file
params:
  file: {about: The file to compress}
  level: {default: 6, range: [1, 9]}
command: [gzip, --verbose, --keep, --force, "-{level}", "{file}"]
metrics:
  saved_percent: {pattern: '(-?[\d.]+)% --', better: higher}
pass:
  require:
    - {condition: saved_percent > 0, message: the file did not shrink}
