// Kernels for the passes that inline calls and lift variables. Each runs on 4 blocks of 32 threads,
// and takes 128 words of input and of output.
#define KERNEL extern "C" __global__ void
#define CALLED __device__ __noinline__

CALLED int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct View { const unsigned* data; int count; short bias; signed char step; double scale; };
struct Found { int index; float value; signed char step; };

CALLED Found find(View view, bool twice, signed char more) {
    int i = thread_index();
    if (i >= view.count) return {-1, 0, 0};
    float value = (view.data[i] % 1000 + view.bias * 1.0 + more) * view.scale;
    return {i, twice ? 2 * value : value, view.step};
}

CALLED void put(unsigned* out, const Found& found, int& count) {
    if (found.index >= 0) out[found.index] += int(found.value) + found.step + count;
    count += 5;
}

KERNEL structs(const unsigned* in, unsigned* out) {
    int count = 1;
    for (int round = 0; round < 3; round++) {
        View view = {in, 100 + round, short(-300 * round), (signed char)(in[0] | 128), 0.5};
        put(out, find(view, round & 1, -round), count);
    }
}

struct Table { unsigned entries[8]; };

CALLED unsigned pick(Table table, unsigned i) { return table.entries[i % 8]++ + table.entries[i / 8 % 8]; }

KERNEL indexed_argument(const unsigned* in, unsigned* out) {
    Table table;
    for (int k = 0; k < 8; k++) table.entries[k] = in[k];
    int i = thread_index();
    out[i] = pick(table, in[i]) + 3 * pick(table, i);
}

CALLED unsigned exchange(unsigned value) {
    __shared__ unsigned held[32];
    unsigned before = value ? 0 : held[31 - threadIdx.x];
    __syncthreads();
    held[threadIdx.x] = value;
    __syncthreads();
    return before;
}

KERNEL shared_in_callee(const unsigned* in, unsigned* out) {
    exchange(in[thread_index()] | 1);
    out[thread_index()] = exchange(0);
}

CALLED unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL recursive(const unsigned* in, unsigned* out) { out[thread_index()] = fibonacci(in[thread_index()] % 9); }

__device__ unsigned counts[8], last[128], table[4] = {3, 5, 7, 11}, hidden;
__device__ unsigned* way_in = &hidden;
__managed__ unsigned managed;

CALLED void count(unsigned value) { atomicAdd(&counts[value % 8], table[value % 4]); }

KERNEL variables(const unsigned* in, unsigned* out) {
    int i = thread_index();
    count(in[i]);
    if (i > 0) last[i] += in[i];
    else last[0] = 9;
}

KERNEL unliftable(const unsigned* in, unsigned* out) { managed = hidden = table[in[0] % 4]; }
