# CONTEXT {'gpu_vendor': 'AMD', 'guest_os': 'UBUNTU'}
ARG BASE_DOCKER=busybox
FROM $BASE_DOCKER
RUN seq 200000 >/numbers.txt
