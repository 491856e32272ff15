#include <collforge/device/relay.cuh>
#include <collforge/device/to_all.cuh>

CF_KERNEL(broadcast_one_shot)(CF_LAUNCH launch)
{
    cf::ToAll<true>(launch).one_shot();
}

CF_KERNEL(broadcast_pipeline)(CF_LAUNCH launch)
{
    cf::ToAll<true>(launch).pipeline();
}

CF_RELAY_KERNEL(broadcast_relay, false)
