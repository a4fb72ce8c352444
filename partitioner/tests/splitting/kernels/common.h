// Every test kernel takes the same arguments, so that any of them can be launched with any values.
#define KERNEL(name)                                                                       \
    extern "C" __global__ void name(float *out, const float *in, const float *aux, int w, \
                                    int h, int d, size_t n)

#define X ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define Y ((int)(blockIdx.y * blockDim.y + threadIdx.y))
#define Z ((int)(blockIdx.z * blockDim.z + threadIdx.z))
#define INDICES ((const int *)aux)
