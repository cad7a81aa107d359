description: AMD's benchmark of RCCL's collectives, with one rank for each GPU
like: nccl-tests
