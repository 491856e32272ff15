/* Never launched: the tests call this op on host memory. */
extern "C" __global__ void probe()
{
}
