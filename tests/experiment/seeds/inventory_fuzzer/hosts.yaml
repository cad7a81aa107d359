all:
  children:
    gpu:
      hosts:
        a: {ansible_host: 10.0.0.1}
