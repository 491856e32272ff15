#include <collforge/device/from_all.cuh>
#include <collforge/device/relay.cuh>

CF_KERNEL(reduce_scatter_one_shot)(CF_LAUNCH launch)
{
    cf::FromAll<false>(launch).one_shot();
}

CF_KERNEL(reduce_scatter_pipeline)(CF_LAUNCH launch)
{
    cf::FromAll<false>(launch).pipeline();
}

CF_RELAY_KERNEL(reduce_scatter_relay, true)
