// All-pairs gravity. Each step reads every position and writes the next ones.
//
//     nvcc nbody.cu -o nbody && ./nbody [BODIES] [STEPS]
#include "example.h"

constexpr int BLOCK = 128;
constexpr float SOFTENING = 0.01f, DT = 0.01f;

// A position's w is the body's mass.
__global__ void nbody_step(const float4* position, float4* next, float4* velocity, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 p = position[i], v = velocity[i];
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float4 q = position[j];
        float dx = q.x - p.x, dy = q.y - p.y, dz = q.z - p.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
        float pull = q.w * inverse * inverse * inverse;
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    v = make_float4(v.x + ax * DT, v.y + ay * DT, v.z + az * DT, v.w + 1);  // w counts the steps
    velocity[i] = v;
    next[i] = make_float4(p.x + v.x * DT, p.y + v.y * DT, p.z + v.z * DT, p.w);
}

static void check_velocity(Check& check, const std::vector<float4>& position, int i, float4 before,
                           float4 after) {
    double ax = 0, ay = 0, az = 0;
    float4 p = position[i];
    for (const float4 *q = position.data(), *end = q + position.size(); q < end; q++) {
        double dx = q->x - p.x, dy = q->y - p.y, dz = q->z - p.z;
        double squared = dx * dx + dy * dy + dz * dz + SOFTENING;
        double pull = q->w / (squared * sqrt(squared));
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    // Rounding in the sum, then in the velocity itself.
    auto tolerance = [](float v) { return 2e-4 * DT + 2e-7 * std::fabs(v); };
    check.value(i, after.x, before.x + ax * DT, tolerance(before.x));
    check.value(i, after.y, before.y + ay * DT, tolerance(before.y));
    check.value(i, after.z, before.z + az * DT, tolerance(before.z));
}

int main(int argc, char** argv) {
    int n = argument(argc, argv, 1, 8192), steps = argument(argc, argv, 2, 5);
    printf("nbody: %d bodies\n", n);

    std::vector<float4> start(n), start_velocity(n);
    std::vector<float> random = noise(size_t(n) * 7, 1, -1, 1);
    for (int i = 0; i < n; i++) {
        const float* r = &random[size_t(i) * 7];
        start[i] = make_float4(r[0], r[1], r[2], (1.5f + r[3]) / n);
        start_velocity[i] = make_float4(r[4], r[5], r[6], 0);
    }
    float4 *position = upload(start), *next = upload(start), *velocity = upload(start_velocity);

    auto step = [&] {
        nbody_step<<<ceil_div(n, BLOCK), BLOCK>>>(position, next, velocity, n);
        std::swap(position, next);
    };
    time_launches(steps, step);

    // Orbits are chaotic, so the host repeats one more step, from the device's own state.
    std::vector<float4> p0 = download(position, n), v0 = download(velocity, n);
    step();
    std::vector<float4> p1 = download(position, n), v1 = download(velocity, n);

    Check check;
    for (int i = 0; i < n; i++) {
        check.value(i, v1[i].w, WARM_UP + steps + 1, 0);
        check.value(i, p1[i].w, start[i].w, 0);
        check.value(i, p1[i].x, p0[i].x + v1[i].x * DT, 1e-6 * (1 + std::fabs(p0[i].x)));
        check.value(i, p1[i].y, p0[i].y + v1[i].y * DT, 1e-6 * (1 + std::fabs(p0[i].y)));
        check.value(i, p1[i].z, p0[i].z + v1[i].z * DT, 1e-6 * (1 + std::fabs(p0[i].z)));
    }
    // Forces cost O(n) a body: take evenly spaced bodies, the first and the last among them.
    int samples = std::min(n, 128);
    for (int s = 0; s < samples; s++) {
        int i = int(int64_t(n - 1) * s / std::max(samples - 1, 1));
        check_velocity(check, p0, i, v0[i], v1[i]);
    }

    for (float4* buffer : {position, next, velocity}) CUDA(cudaFree(buffer));
    return check.finish();
}
