#include <collforge/device/pairwise.cuh>
#include <collforge/device/relay.cuh>

// The runtime takes any op's first kernel for a collective that only agrees, such as a refusal.
CF_KERNEL(sendrecv_agree)(CF_LAUNCH launch)
{
    cf::Call{launch}.begin();
}

CF_KERNEL(sendrecv_group)(CF_LAUNCH launch, const __grid_constant__ cf_legs legs)
{
    cf::Pairwise(launch, legs).run();
}

CF_RELAY_KERNEL(sendrecv_relay, false)
