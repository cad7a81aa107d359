#include "race/device/blas.h"

#include <array>

#include "base/errors.h"
#include "base/gpu_libraries.h"

namespace paceline::race {
namespace {

constexpr float kZero = 0;

void check(int status, const char* call) {
  if (status != 0) throw RunError(std::string(call) + " failed with status " + std::to_string(status));
}

class Cublas : public Blas {
 public:
  explicit Cublas(void* stream) {
    check(library_.require<int(void*, void*)>("cublasSetStream_v2")(handle_, stream), "cublasSetStream");
  }
  ~Cublas() override { destroy_(handle_); }

  void multiply(Dtype dtype, const Product& p) override {
    constexpr std::array kTypes = {14, 2, 0};  // CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F
    constexpr int kNotTransposed = 0;
    constexpr int kCompute32F = 68;
    constexpr int kDefaultAlgorithm = -1;
    const int type = kTypes[static_cast<std::size_t>(dtype)];
    check(gemm_(handle_, kNotTransposed, kNotTransposed, p.m, p.n, p.k, &p.scale, p.left, type, p.m, p.right,
                type, p.k, &kZero, p.result, type, p.m, kCompute32F, kDefaultAlgorithm),
          "cublasGemmEx");
  }

 private:
  using Gemm = int(void*, int, int, int, int, int, const void*, const void*, int, int, const void*, int, int,
                   const void*, void*, int, int, int, int);

  void* handle_ = nullptr;
  SharedLibrary library_ =
      load_library(Hardware::kNvidia, Library::kBlas, [this](const SharedLibrary& library) {
        check(library.require<int(void**)>("cublasCreate_v2")(&handle_), "cublasCreate");
      });
  Gemm* gemm_ = library_.require<Gemm>("cublasGemmEx");
  int (*destroy_)(void*) = library_.require<int(void*)>("cublasDestroy_v2");
};

class Rocblas : public Blas {
 public:
  explicit Rocblas(void* stream) {
    check(library_.require<int(void**)>("rocblas_create_handle")(&handle_), "rocblas_create_handle");
    check(library_.require<int(void*, void*)>("rocblas_set_stream")(handle_, stream), "rocblas_set_stream");
    // Atomic additions come in any order, and would make a healthy GPU's results differ from run to run.
    constexpr int kNotAllowed = 0;
    check(library_.require<int(void*, int)>("rocblas_set_atomics_mode")(handle_, kNotAllowed),
          "rocblas_set_atomics_mode");
  }
  ~Rocblas() override { destroy_(handle_); }

  void multiply(Dtype dtype, const Product& p) override {
    constexpr int kFloat32 = 151;
    constexpr std::array kTypes = {168, 150, kFloat32};  // rocblas_datatype_bf16_r, f16_r, f32_r
    constexpr int kNotTransposed = 111;
    const int type = kTypes[static_cast<std::size_t>(dtype)];
    check(gemm_(handle_, kNotTransposed, kNotTransposed, p.m, p.n, p.k, &p.scale, p.left, type, p.m, p.right,
                type, p.k, &kZero, p.result, type, p.m, p.result, type, p.m, kFloat32, 0, 0, 0),
          "rocblas_gemm_ex");
  }

 private:
  using Gemm = int(void*, int, int, int, int, int, const void*, const void*, int, int, const void*, int, int,
                   const void*, const void*, int, int, void*, int, int, int, int, int, unsigned);

  SharedLibrary library_ = load_library(Hardware::kAmd, Library::kBlas);
  Gemm* gemm_ = library_.require<Gemm>("rocblas_gemm_ex");
  int (*destroy_)(void*) = library_.require<int(void*)>("rocblas_destroy_handle");
  void* handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Blas> open_blas(Hardware hardware, void* stream) {
  try {
    if (hardware == Hardware::kAmd) return std::make_unique<Rocblas>(stream);
    return std::make_unique<Cublas>(stream);
  } catch (const RunError& error) {
    throw RunError(std::string("the compute load needs BLAS (simulate_compute: false runs without it): ") +
                   error.what());
  }
}

}  // namespace paceline::race
