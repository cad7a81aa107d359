# vllm.yaml builds on this file, and so shares its parameters, its pass rule and the steps before the benchmark.
description: An SGLang server on one node, measured by its own benchmark with random prompts
params:
  model: {about: A name on Hugging Face or a folder}
  tp: {default: 1, about: Tensor parallelism}
  input_tokens: {default: 1024, about: In each request}
  output_tokens: {default: 128, about: In each answer}
  concurrency: {default: 16, about: Requests in flight}
  requests: 200
  port: {default: 8300, about: The server's port on loopback}
  server:
    default: [python3, -m, sglang.launch_server, --model-path, "{model}", --tp-size, "{tp}"]
    about: The server's command, before its host and port
  server_args: {default: [], about: More arguments for the server}
  args: {default: [], about: More arguments for the benchmark}
before:
  # The benchmark would measure whichever server answers on the port, so the trial claims it first. An abstract socket
  # has the same reach as loopback, and the child that holds it ends with the trial.
  - name: claim_port
    command:
      - python3
      - -c
      - |
        import os, signal, socket, sys
        port, claim = int(sys.argv[1]), socket.socket(socket.AF_UNIX)
        if os.environ["NNODES"] != "1" or os.environ["NPROC_PER_NODE"] != "1":
            sys.exit("this workload has one server and one benchmark, so it takes one node and one rank")
        try:
            claim.bind("\0paceline-port-%d" % port)
            taken = socket.socket().connect_ex(("127.0.0.1", port)) == 0
        except OSError:
            taken = True
        if taken:
            sys.exit("port %d is another trial's or another server's; give each its own `port`" % port)
        if os.fork() == 0:
            os.closerange(0, 3)
            signal.pause()
      - "{port}"
  - name: server
    command: ["{server}", --host, 127.0.0.1, --port, "{port}", "{server_args}"]
    background: true
    traced: true
    ready:
      timeout: 30m
      command:
        - python3
        - -c
        - |
          import http.client, sys
          server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
          server.request("GET", "/health")
          sys.exit(server.getresponse().status != 200)
        - "{port}"
command: [python3, -m, sglang.bench_serving, --backend, sglang, --model, "{model}",
          --base-url, "http://127.0.0.1:{port}", --dataset-name, random-ids, --random-range-ratio, 1,
          --random-input-len, "{input_tokens}", --random-output-len, "{output_tokens}",
          --max-concurrency, "{concurrency}", --num-prompts, "{requests}", "{args}"]
pass:
  require:
    - {condition: successful_requests > 0, message: the benchmark completed no request}
    # A server that drops requests answers the rest sooner.
    - {condition: successful_requests >= params.requests, message: the benchmark completed fewer than `requests` requests}
