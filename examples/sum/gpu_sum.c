/* Four processes each bring a number, and all get the sum. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <collforge.h>
#include <cuda_runtime_api.h>

enum {
    RANKS = 4
};

static void check(cf_status status)
{
    if (status != CF_OK) {
        fprintf(stderr, "%s\n", cf_last_error());
        exit(1);
    }
}

static void check_cuda(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

static void run_rank(const cf_unique_id *id, int rank)
{
    float value = (float)rank + 1;
    cf_comm *comm;
    cudaStream_t stream;
    void *buffer;

    check(cf_comm_init(id, rank, RANKS, NULL, &comm));
    check_cuda(cudaSetDevice(cf_comm_device(comm)));
    check_cuda(cudaStreamCreate(&stream));
    check_cuda(cudaMalloc(&buffer, sizeof value));
    check_cuda(cudaMemcpyAsync(buffer, &value, sizeof value, cudaMemcpyHostToDevice, stream));

    check(cf_allreduce(comm, buffer, buffer, 1, CF_F32, CF_SUM, CF_MEMORY_GPU, stream));
    check(cf_comm_sync(comm));

    check_cuda(cudaMemcpy(&value, buffer, sizeof value, cudaMemcpyDeviceToHost));
    printf("rank %d: %g\n", rank, value);
    check(cf_comm_destroy(comm));
    check_cuda(cudaFree(buffer));
    check_cuda(cudaStreamDestroy(stream));
}

int main(void)
{
    cf_unique_id id;
    int failed = 0;
    int status;

    check(cf_unique_id_create(&id));
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0) {
            run_rank(&id, rank);
            return 0;
        }
    }
    while (wait(&status) > 0)
        failed |= status != 0;
    return failed;
}
