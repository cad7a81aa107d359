description: A pause of some seconds
arguments:
  docker_image_url: ubuntu:22.04
  seconds: 5
program:
  image: {when: {run.system.scheduler: kubernetes}, then: "{docker_image_url}"}
  needs_gpus: false
command: sleep {seconds}
