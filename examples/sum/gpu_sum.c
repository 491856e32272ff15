/* sum.c on GPU memory, where a call is ordered on a stream. */
#include <stdio.h>
#include <stdlib.h>

#include <collforge.h>
#include <cuda_runtime_api.h>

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

int main(void)
{
    cf_comm *comm;
    cudaStream_t stream;
    void *buffer;

    check(cf_comm_init_env(NULL, &comm));
    if (cf_comm_device(comm) == CF_DEVICE_NONE) {
        fprintf(stderr, "not every rank has a GPU; the example sum needs none\n");
        return 1;
    }

    int rank = cf_comm_rank(comm);
    float value = (float)rank + 1;

    check_cuda(cudaSetDevice(cf_comm_device(comm)));
    check_cuda(cudaStreamCreate(&stream));
    check_cuda(cudaMalloc(&buffer, sizeof value));
    check_cuda(cudaMemcpyAsync(buffer, &value, sizeof value, cudaMemcpyHostToDevice, stream));

    check(cf_allreduce(comm, buffer, buffer, 1, CF_F32, CF_SUM, CF_MEMORY_GPU, stream));
    check(cf_comm_sync(comm));

    check_cuda(cudaMemcpy(&value, buffer, sizeof value, cudaMemcpyDeviceToHost));
    printf("rank %d of %d: %g\n", rank, cf_comm_size(comm), value);
    check(cf_comm_destroy(comm));
    check_cuda(cudaFree(buffer));
    check_cuda(cudaStreamDestroy(stream));
    return 0;
}
