# Lines that tell why a job failed. docs/logs.md explains the keys and the roles.
#
# The first entry that matches a line decides it, so the specific come before the general. Each alternative
# of a pattern needs seven literal characters in a row: lines without them are never shown to the pattern.
signatures:
  # Source lines in a traceback, and commands that a shell echoes, only quote a message.
  - cause: none
    pattern: '(?:^|\s)(?:raise (?:Runtime|Value|Assertion)Error\(|\+ e?grep -)'

  # Out of memory
  - cause: out-of-memory
    pattern: 'OutOfMemoryError(?::|$)|(?:Error|what\(\)): +(?:CUDA|HIP|XPU|NPU)(?: error:)? out of memory'
    unless: 'Warning: '
  - cause: out-of-memory
    pattern: '(?i)(?:cuda|hip) (?:error|failure|runtime error)\b.{0,60}out of memory|(?:CUDA|HIP) out of memory\. Tried'
    unless: '(?i)\bretry|warning: '
  - cause: out-of-memory
    pattern: '(?i)(?:cuda|hip) out of memory|(?:cuda|hip)Error(?:MemoryAllocation|_?OutOfMemory)|CUDA_ERROR_OUT_OF_MEMORY'
    unless: '(?i)warn|\binfo\b|\bretry|\bif\b|\bavoid|\bprevent|\bmay\b|\bcan\b|\bno (?:cuda|hip)|\bexcept\b'
  - cause: out-of-memory
    pattern: 'BLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_ALLOC_FAILED|Error: RESOURCE_EXHAUSTED|ResourceExhaustedError:|Failed to (?:CUDA|HIP) (?:[cm]|host )alloc|NCCL WARN (?:Failed to malloc \d|Allocation failed(?: at |\s*$))|HSA_STATUS_ERROR_OUT_OF_RESOURCES.*Free mem *: 0 MB'
  - cause: out-of-memory
    pattern: "MemoryError(?:: |$)|instance of 'std::bad_alloc'|: +std::bad_alloc|DefaultCPUAllocator: (?:can't allocate|not enough) memory|OSError: \\[Errno 12\\]|No available memory for the cache blocks"
  - cause: out-of-memory
    role: late
    pattern: 'srun: error: (?P<host>[^ :]+): tasks? (?P<task>\d+)[-,\d]*: Out Of Memory'
  - cause: out-of-memory
    role: late
    pattern: 'Detected [1-9]\d* oom[-_]kill event|[Oo]ut of memory: Kill(?:ed)? process|invoked oom-killer|oom-kill:constraint|(?i:reason)"?: *"?OOMKilled|Exceeded (?:job|step) memory limit|exceeded memory limit \(|TERM_MEMLIMIT|killed due to the node running low on memory'

  # Faults of a GPU, or of code on it
  - cause: user-error
    pattern: 'device-side assert triggered|invalid device ordinal|no kernel image is available|Duplicate GPU detected|Multiple Ranks are using the same GPU|CUDA driver version is insufficient'
    unless: 'Warning: '
  - cause: gpu-fault
    pattern: '(?i)uncorrectable (?:ECC|NVLink) error|cudaError(?:ECC|Nvlink)Uncorrectable|CUDA_ERROR_ECC_UNCORRECTABLE|uncorrectable hardware errors? detected|double bit ECC error'
    unless: '(?i)\b(?:no|0|for) (?:uncorrectable|double)|errors?(?: count)?\s*[:=]\s*(?:0|N/A|none)\b'
  - cause: gpu-fault
    pattern: 'Memory access fault by GPU|HW Exception by GPU|HSA_STATUS_ERROR_(?:MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|EXCEPTION|ILLEGAL_INSTRUCTION)|an illegal (?:memory access|instruction) was encountered|unspecified launch failure|error: misaligned address|the launch timed out and was terminated|Invalid access of peer GPU memory|CUDA_ERROR_(?:ILLEGAL_ADDRESS|LAUNCH_FAILED)|(?:cuda|hip)Error(?:IllegalAddress|LaunchFailure)'
  - cause: gpu-fault
    pattern: 'Unable to determine the device handle for GPU|GPU is lost\b|Error: .*(?:busy or unavailable|CUDA unknown error|system not yet initialized)'
    unless: 'Warning: '
  - cause: gpu-fault
    role: late
    pattern: 'NVRM: Xid\b|has fallen off the bus|SXid \(PCI:.*\bFatal|amdgpu.*(?:GPU reset begin|ring \S+ timeout, signaled|no-retry page fault)|VM_L2_PROTECTION_FAULT'

  # Wrong numbers
  - cause: wrong-results
    pattern: 'Out of bounds values *: *\S+ FAILED|DATA VALIDATION ERROR'
  - cause: nan
    pattern: '(?:Rank (?P<rank>\d+)[,:].{0,160}?)?found (?:NaN|Inf) in local'
    unless: '\{global_rank\}|message=|(?i:skip)'
  - cause: nan
    pattern: "Unexpected result -?(?:nan|inf)\\b|returned nan values in its|loss scale already at minimum|Minimum loss scale reached|is non-finite, so it cannot be clipped"
  - cause: nan
    pattern: '(?i)\b(?:train_|training_|lm_|total_)?(?:loss(?:: |:  |:|=| = | is | became |'': |": | )(?:tensor\()?nan|loss(?:: |=| = | is )inf|nan loss (?:detected|encountered)|nan detected in (?:the )?loss)\b'
    unless: '(?i)\b(?:val|valid|validation|eval|test|best|if|when|whether|check|checking|no)\b|\.ckpt|skip'

  # The scheduler
  - cause: node-failure
    role: late
    pattern: '(?:Node failure on|lost communication with a remote daemon.* on node) (?P<host>[\w.-]+)'
  - cause: node-failure
    role: late
    pattern: 'DUE TO NODE FAILURE|State=NODE_FAIL|\|NODE_FAIL\||\d +NODE_FAIL +\d|(?:ORTE|PRTE) has lost communication with a remote daemon|daemon has unexpectedly failed after launch|Node \S+ not responding, setting DOWN|(?i:reason)"?: *"?(?:NodeLost|NodeShutdown)|has been marked dead because the detector'
  - cause: time-limit
    role: timeout
    pattern: 'DUE TO TIME LIMIT|has exceeded its time limit|PBS: job killed: walltime|TERM_RUNLIMIT|Job was active longer than specified deadline|(?i:reason)"?: *"?DeadlineExceeded'

  # Waits that ran out
  - cause: collective-timeout
    role: timeout
    pattern: 'Watchdog caught collective operation timeout|dump signal due to a collective timeout|Some NCCL operations have failed or timed out\b.*Timeout|NCCL (?:operation|collective) timed? ?out|Timeout at NCCL work|watchdog got stuck for|Heartbeat monitor timed out|Timed out waiting \d+ms for (?:send|recv) operation|(?:failed to pass|timed out in|successfully reached) monitoredBarrier|Timed out initializing process group in store based barrier|Test timeout \(\d+s\)'
  - cause: collective-timeout
    role: timeout
    pattern: 'Error: .*(?:wait timeout after \d+ms|Timed out after \d+ seconds waiting for clients|Socket Timeout)|RendezvousTimeoutError(?::|$)'

  # A lost peer. The network may be at fault, or the peer may have died.
  - cause: network
    role: symptom
    pattern: 'Got completion (?:from peer|with error)|IBV_WC_(?:RETRY_EXC|RNR_RETRY_EXC|REM_ACCESS)_ERR|(?i:transport retry count(?:er)? exceeded)|RETRY EXCEEDED ERROR|NET/OFI Request \S+ completed with error|NET/IB ?: .*(?:async fatal event|async event ?: (?:port error|local catastrophic))|NET/IB: (?:The error is fatal|Fatal error\. Detected)|Call to ibv_modify_qp failed'
    unless: '(?i)retrying|NCCL INFO'
  - cause: network
    role: symptom
    pattern: 'remote process exited or there was a network error|ncclRemoteError|(?:NCCL WARN|gloo|Error:).*Connection closed by (?:remote )?peer|(?:NCCL WARN|gloo|RuntimeError:).*(?:Connection reset by peer|No route to host|Network is unreachable|Software caused connection abort)|NCCL WARN.*(?i:connect) to .*failed ?: Connection|[Ss]ocket\w+: [Cc]onnect to \S+ failed|connect (?:to \S+ )?returned .*exceeded error retry count|TryAccept: exceeded error retry count|PollConnect (?:to \S+|poll\(\)) failed with error|socketProgress: Connection closed|socketStartConnect: exceeded|connectFullMesh failed|DistNetworkError:|RendezvousConnectionError:|Error: .*client socket has (?:timed out|failed to connect)'
    unless: '(?i)retrying|NCCL INFO|EADDRINUSE|address already in use|\[Service thread\]'

  # A process that died for no known reason. Where it comes first, it explains why its peers lost it.
  - cause: unknown
    role: symptom
    pattern: 'srun: error: (?P<host>[^ :]+): tasks? (?P<task>\d+)[-,\d]*: (?:Segmentation fault|Bus error|Illegal instruction|Floating point|Killed)'
  - cause: unknown
    role: symptom
    pattern: 'noticed that process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on\b'
  - cause: unknown
    role: symptom
    pattern: 'Segmentation fault(?: \(|:|$|  )|Bus error(?: \(|:|$|  )|Caught signal (?:4|7|8|11) \(|failed \(exitcode: -(?:4|7|8|9|11)\)|worker \(pid \d+\) is killed by signal'
  - cause: unknown
    role: symptom
    pattern: 'Error: .*(?:CUDA error|HIP error|cuDNN error|BLAS_STATUS_|Input/output error|Stale file handle)'
    unless: '(?i)warning'

  # Failures that name no cause
  - cause: unknown
    role: exit
    pattern: 'srun: error: (?P<host>[^ :]+): tasks? (?P<task>\d+)[-,\d]*: (?:Exited with exit code|Aborted)'
  - cause: unknown
    role: exit
    pattern: 'failed \(exitcode: -?[1-9]|ChildFailedError:|ProcessExitedException:|ProcessRaisedException:|SignalException:|CalledProcessError:|exits with return code = -?[1-9]|exited with non-zero status|process returned\s+a non-zero exit code|MPI_ABORT was invoked|BAD TERMINATION OF ONE OF YOUR|\*\*\* JOB \S+ ON \S+ CANCELLED AT|DUE TO PREEMPTION|terminate called (?:after throwing|without an active)|Aborted +\(core dumped\)|Fatal Python error: |^KeyboardInterrupt|Test (?:NCCL|CUDA|HIP) failure|pid \d+: Test failure'
  # These are raised as Python exceptions, but are rarely the user's doing.
  - cause: unknown
    role: exit
    pattern: 'Error: .*(?:NCCL error|NCCL Error|RCCL error|NCCL communicator was aborted|Engine core |exited unexpectedly)|nccl(?:System|Internal|UnhandledCuda)Error|Dist(?:Backend|Store)Error:|EngineDeadError:|ActorDiedError:|BrokenPipeError:'
    unless: '(?i)warning|invalid usage'

  # Any other Python exception
  - cause: user-error
    role: exception
    pattern: '(?:\w+\.)*[A-Z]\w*(?:Error: |Exception: )|\bException: |\b(?:AssertionError|NotImplementedError|StopIteration|RuntimeError|ValueError)\s*$|\S+\.py: error: |rocprofv3: error: '
    unless: '  raise |  except |\bWARN|Warning: |\[warn|(?:^|[\s:\[])W\d{3,4} \d\d:|^(?i:warning)|(?:Squared|Absolute|Percentage|Log|Relative)Error: '
  - cause: user-error
    role: exception
    pattern: "\\S*: can't open file '|\\S*python[\\d.]*: No module named |\\S+: (?:line \\d+: )?\\S+: error while loading shared libraries|\\S+: error while loading shared libraries|\\S+: error: execve\\(\\): "
