description: Any command, run once by bash
arguments:
  cmd: {required: true}
  docker_image_url: {}
program:
  start: in-batch-shell
  image: {when: {run.system.scheduler: kubernetes}, then: "{docker_image_url}"}
  needs_gpus: false
command: ["{cmd:script}", {flags: test.extra_cmd_args, style: extras}]
