// Compiles the library's matmul.tile just in time and runs it, on a GPU or else in the simulator.
#include <stdio.h>
#include <stdlib.h>
#include <tilec.h>

static void check(tilec_error *error) {
    if (error) fputs(tilec_error_message(error), stderr), exit(1);
}

int main(void) {
    enum { N = 64 };
    static _Float16 host[3][N][N]; // a, b and c
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) host[0][i][j] = i % 4, host[1][i][j] = j % 8;

    tilec_device *device;
    tilec_kernel *kernel;
    check(tilec_device_open("auto", NULL, &device));
    char path[4096];
    snprintf(path, sizeof path, "%s/matmul.tile", tilec_library_dir());
    check(tilec_compile_file(device, path, NULL, &kernel));
    int64_t shape[] = {N, N};
    DLTensor t[3];
    for (int i = 0; i < 3; i++) {
        t[i] = tilec_tensor(device, NULL, "f16", 2, shape);
        check(tilec_memory_allocate(device, sizeof host[i], &t[i].data));
        check(tilec_copy_to_device(device, NULL, t[i].data, host[i], sizeof host[i]));
    }
    tilec_argument arguments[] = {tilec_tensor_argument("a", &t[0]),
                                  tilec_tensor_argument("b", &t[1]),
                                  tilec_tensor_argument("c", &t[2])};
    check(tilec_launch(kernel, NULL, arguments, 3));
    check(tilec_copy_to_host(device, NULL, host[2], t[2].data, sizeof host[2]));
    printf("on %s, c[3][5] = %g\n", tilec_device_name(device), (double)host[2][3][5]);

    for (int i = 0; i < 3; i++) tilec_memory_free(device, t[i].data);
    tilec_kernel_free(kernel);
    tilec_device_close(device);
}
