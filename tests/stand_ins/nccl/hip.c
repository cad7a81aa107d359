/* What tells RCCL from NCCL: it is linked with HIP. */
int hipGetDevice(int* device) {
  *device = 0;
  return 0;
}
