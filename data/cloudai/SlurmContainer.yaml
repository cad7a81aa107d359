description: Any command, run by each task in an image
logic: scripts
arguments:
  docker_image_url: {required: true}
  cmd: {required: true}
own_keys:
  extra_srun_args: {type: list}
  scripts: {type: tables, keys: {src: {required: true}}}
program:
  image: "{docker_image_url}"
  srun_args: "{test.extra_srun_args:joined}"
command: ["{cmd:script}", {flags: test.extra_cmd_args, style: spaced-extras}]
