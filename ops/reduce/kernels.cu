#include <collforge/device/from_all.cuh>
#include <collforge/device/relay.cuh>

CF_KERNEL(reduce_one_shot)(CF_LAUNCH launch)
{
    cf::FromAll<true>(launch).one_shot();
}

CF_KERNEL(reduce_pipeline)(CF_LAUNCH launch)
{
    cf::FromAll<true>(launch).pipeline();
}

CF_RELAY_KERNEL(reduce_relay, true)
