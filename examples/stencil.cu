// Heat diffusion: an iterated 2D Jacobi stencil between two buffers.
//
//     nvcc stencil.cu -o stencil && ./stencil [ROWS] [COLUMNS] [STEPS]
#include "jacobi.h"

int main(int argc, char** argv) {
    int rows = argument(argc, argv, 1, 2048), cols = argument(argc, argv, 2, rows);
    int steps = argument(argc, argv, 3, 50);
    printf("stencil: %d x %d\n", rows, cols);

    std::vector<float> start = noise(size_t(rows) * cols, 1, 1, 100);
    float *in = upload(start), *out = upload(start);

    time_launches(steps, [&] {
        launch_jacobi(in, out, rows, cols);
        std::swap(in, out);
    });
    std::vector<float> result = download(in, start.size());

    CUDA(cudaFree(in));
    CUDA(cudaFree(out));
    return check_jacobi(result, start, rows, cols, WARM_UP + steps);
}
