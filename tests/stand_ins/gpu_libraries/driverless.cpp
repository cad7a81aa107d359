// Stands in for CUDA's runtime on a machine without a driver, where the real one answers just so.

extern "C" {

const char* cudaGetErrorString(int /*status*/) {
  return "CUDA driver version is insufficient for CUDA runtime version";
}

int cudaGetDeviceCount(int* /*count*/) { return 35; }

int cudaDriverGetVersion(int* version) {
  *version = 0;
  return 0;
}

}  // extern "C"
