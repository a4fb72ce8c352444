// The second object of relocatable.cu.

__device__ unsigned factor = 3;
static __device__ unsigned own = 1000;

__device__ unsigned scaled(unsigned x) { return x * factor + own; }

cudaError_t set_other_own(unsigned value) { return cudaMemcpyToSymbol(own, &value, sizeof value); }
