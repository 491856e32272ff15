#include <collforge/device/relay.cuh>
#include <collforge/device/to_all.cuh>

CF_KERNEL(allgather_one_shot)(CF_LAUNCH launch)
{
    cf::ToAll<false>(launch).one_shot();
}

CF_KERNEL(allgather_pipeline)(CF_LAUNCH launch)
{
    cf::ToAll<false>(launch).pipeline();
}

CF_RELAY_KERNEL(allgather_relay, false)
