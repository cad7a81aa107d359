# What the readings of a node's hardware mean, and what they call for. docs/hardware.md describes the readings.

# From the mildest to the most serious. A `serious` one is reported even when no rank is blamed.
actions:
  ignore: {advice: It needs no action.}
  check-application:
    advice: The job's own code is the likeliest cause. Suspect the node only if the job passes on others.
  check-network:
    advice: Congestion, or a peer that has died, also causes this. If it stays with this port, check its cable and switch.
  align-configuration: {advice: "Set the node up as its peers are, and run again."}
  reboot:
    advice: Drain the node and reset its GPUs or reboot it. Have it inspected if this comes back.
    serious: true
  inspect-hardware: {advice: "Drain the node, and have the device inspected.", serious: true}

# A `fault` happened during the trial and can end a job. A `change` happened during the trial too. A `condition`
# may be far older, and so explains no failure.
kinds:
  xid: fault
  sxid: fault
  gpu-reset: fault
  gpu-error: fault
  device-lost: fault
  driver-silent: fault
  ecc: fault
  port-down: fault
  remapped-rows: change
  throttling: change
  port-errors: change
  port-rate: change
  memory-state: condition
  pcie-width: condition
  ports: condition
  gpus: condition
  power-limit: condition
  version: condition
  bystander: condition
  more: condition
  unread: condition

# The actions follow NVIDIA's catalogue of Xids. Where a line calls its own error non-fatal, it is ignored.
xids:
  - {codes: [8, 43], text: the GPU stopped running a process, action: check-application}
  - {codes: [11, 25, 32, 69, 80], text: a bad stream of commands, action: check-application}
  - {codes: [13], text: an exception in a kernel, action: check-application}
  - {codes: [31], text: an access to a bad address, action: check-application}
  - {codes: [137], text: a forbidden access over NVLink, action: check-application}
  - {codes: [37, 38, 44, 66, 67], text: an error that the driver outlives, action: ignore}
  - {codes: [45], text: the clean-up after a process or another error, action: ignore}
  - {codes: [63], text: a row of memory marked for remapping, action: ignore}
  - {codes: [92], text: many corrected ECC errors, action: ignore}
  - {codes: [93, 106, 107, 121, 141, 152, 153, 157, 160, 161], text: a notice, action: ignore}
  - {codes: [154], text: a change in the recovery that the GPU needs, action: ignore}
  - {codes: [46, 109, 158], text: a time-out inside the GPU, action: reboot}
  - {codes: [48, 171, 172], text: an uncorrectable ECC error, action: reboot}
  - {codes: [94], text: an uncorrectable ECC error that one process suffered, action: reboot}
  - {codes: [95, 140], text: an uncorrectable ECC error that was not contained, action: reboot}
  - {codes: [62, 169], text: a halt of its micro-controller, action: reboot}
  - {codes: [110], text: a security fault, action: reboot}
  - {codes: [119], text: a time-out of its GSP firmware, action: reboot}
  - {codes: [120], text: an error of its GSP firmware, action: reboot}
  - {codes: [136, 144, 145, 146, 147, 148, 149, 150, 155], text: an NVLink error, action: reboot}
  - {codes: [156], text: the retirement of a part of the GPU, action: reboot}
  - {codes: [167], text: a fatal time-out of PCIe, action: reboot}
  - {codes: [54], text: a missing power cable, action: inspect-hardware}
  - {codes: [64], text: a failure to remap memory, action: inspect-hardware}
  - {codes: [74], text: an NVLink error, action: inspect-hardware}
  - {codes: [79], text: the GPU fell off the bus, action: inspect-hardware}
  - {codes: [143], text: a failure to start, action: inspect-hardware}
other_xids: {text: "which NVIDIA's catalogue of Xids explains", action: check-application}
# A switch says itself whether its error is fatal.
sxids: {text: a fatal error, action: reboot}

# Other lines of the kernel's log. The first entry with one of its `words` in the line, in lower case, applies.
kernel_lines:
  - {words: [fallen off the bus, device lost from bus], kind: device-lost, text: fell off the bus, action: inspect-hardware}
  - {words: ["gpu reset end with ret = -", asic reset failed], kind: gpu-reset, text: could not be reset, action: inspect-hardware}
  - {words: [gpu reset begin], kind: gpu-reset, text: was reset by its driver, action: reboot}
  - {words: ["timeout, signaled seq"], kind: gpu-error, text: did not finish a piece of work in time, action: check-application}
  - {words: [page fault], kind: gpu-error, text: accessed a bad address, action: check-application}

# A counter is reported when it has grown by `least` (1) during the trial.
counters:
  ecc_uncorrected: {kind: ecc, label: uncorrectable ECC errors, action: reboot}
  ecc_corrected: {kind: ecc, label: corrected ECC errors, action: ignore}
  remapped_rows: {kind: remapped-rows, label: remapped rows, action: reboot}
  retired_pages: {kind: remapped-rows, label: retired pages, action: reboot}
  link_downed: {kind: port-down, action: inspect-hardware}
  link_error_recovery: {kind: port-errors, action: inspect-hardware}
  local_link_integrity_errors: {kind: port-errors, action: inspect-hardware}
  symbol_error: {kind: port-errors, action: check-network, least: 10}
  port_rcv_errors: {kind: port-errors, action: check-network, least: 10}
  port_xmit_discards: {kind: port-errors, action: check-network, least: 10}
  local_ack_timeout_err: {kind: port-errors, action: check-network}
  packet_seq_err: {kind: port-errors, action: check-network, least: 100}
  roce_adp_retrans: {kind: port-errors, action: check-network, least: 100}
  out_of_sequence: {kind: port-errors, action: ignore, least: 100}
  out_of_buffer: {kind: port-errors, action: ignore, least: 100}
  rnr_nak_retry_err: {kind: port-errors, action: check-application}

# States that a device either has or lacks.
flags:
  lost: {kind: device-lost, text: no longer answers, action: inspect-hardware}
  remap_pending: {kind: memory-state, text: has bad memory that only a reset will set aside, action: reboot}
  remap_failed: {kind: memory-state, text: has bad memory that it failed to remap, action: inspect-hardware}

# What the engine works out from several readings.
rules:
  port-down: {action: inspect-hardware}
  port-rate: {action: inspect-hardware}
  pcie-width: {action: inspect-hardware}
  driver-silent: {action: reboot}

# Throttling is reported from the share `least` of the trial. Any busy GPU meets its power limit, and the one that
# others wait for is the busiest, so that reason counts only beyond the median of the trial's GPUs.
throttling:
  heat: {text: as it was too hot, least: 0.1, action: inspect-hardware}
  hardware: {text: on an alarm from its board or power supply, least: 0.1, action: inspect-hardware}
  power: {text: at its power limit, least: 0.3, beyond_peers: true, action: ignore}

# The facts by which a node is compared with its peers: those with the same model of GPU, or with `all_peers` every
# node. Of an `amount`, only less than the peers' is reported.
peer_facts:
  gpus: {kind: gpus, label: its number of GPUs, amount: true, all_peers: true, action: inspect-hardware}
  gpu_model: {kind: gpus, label: its model of GPU, all_peers: true, action: align-configuration}
  gpu_pcie_width: {kind: pcie-width, label: its GPUs' narrowest PCIe link, unit: lanes, amount: true, action: inspect-hardware}
  port_pcie_width: {kind: pcie-width, label: its ports' narrowest PCIe link, unit: lanes, amount: true, action: inspect-hardware}
  port_rate: {kind: ports, label: the total rate of its active ports, unit: Gb/s, amount: true, action: inspect-hardware}
  power_limit: {kind: power-limit, label: its GPUs' lowest power limit, unit: W, amount: true, action: align-configuration}
  gpu_driver: {kind: version, label: its GPU driver, action: align-configuration}
  gpu_firmware: {kind: version, label: its GPUs' firmware, action: align-configuration}
  port_firmware: {kind: version, label: its network cards' firmware, action: align-configuration}
  rocm_version: {kind: version, label: its ROCm, action: align-configuration}
  kernel_release: {kind: version, label: its kernel, action: align-configuration}
