// node-check's kernels for AMD's GPUs, which the HIP runtime compiles. A block has 256 threads. Each thread has
// one word of `results`, and 32 quads of `buffer` that lie `threads` apart.

typedef unsigned Quad __attribute__((vector_size(16)));

static __device__ unsigned own_number() { return blockIdx.x * 256 + threadIdx.x; }

static __device__ Quad pattern(unsigned quad, unsigned seed) {
  const unsigned word = quad * 0x9E3779B1u + seed;
  return Quad{word, ~word, word ^ 0x55555555u, ~(word ^ 0x55555555u)};
}

// Turns four points for `value` rounds. Fused multiply-adds round alike everywhere, so the host knows the result.
extern "C" __global__ void turn(unsigned* results, Quad* /*buffer*/, unsigned /*threads*/, unsigned value) {
  const auto lane = static_cast<float>(own_number() % 32);
  float x[4] = {lane, lane, lane, lane};
  float y[4] = {1, 2, 3, 4};
#pragma unroll 8
  for (unsigned round = 0; round < value; ++round) {
    for (int point = 0; point < 4; ++point) x[point] = __builtin_fmaf(y[point], 0.3125f, x[point]);
    for (int point = 0; point < 4; ++point) y[point] = __builtin_fmaf(x[point], -0.3125f, y[point]);
  }
  const float sum = x[0] + x[1] + x[2] + x[3];
  __builtin_memcpy(&results[own_number()], &sum, 4);
}

// Fills the buffer with the pattern of the seed `value`.
extern "C" __global__ void store(unsigned* /*results*/, Quad* buffer, unsigned threads, unsigned value) {
  for (unsigned step = 0; step < 32; ++step) {
    const unsigned quad = own_number() + step * threads;
    buffer[quad] = pattern(quad, value);
  }
}

// Adds 1 to the thread's result if its quads hold that pattern, and 0x10000 if they do not.
extern "C" __global__ void compare(unsigned* results, Quad* buffer, unsigned threads, unsigned value) {
  Quad wrong = {};
  for (unsigned step = 0; step < 32; ++step) {
    const unsigned quad = own_number() + step * threads;
    wrong |= buffer[quad] ^ pattern(quad, value);
  }
  results[own_number()] += (wrong[0] | wrong[1] | wrong[2] | wrong[3]) != 0 ? 0x10000 : 1;
}
