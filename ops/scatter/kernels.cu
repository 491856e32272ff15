#include <collforge/device/relay.cuh>
#include <collforge/device/rooted.cuh>

CF_KERNEL(scatter_one_shot)(CF_LAUNCH launch)
{
    cf::Rooted<cf::Flow::from_root>(launch).one_shot();
}

CF_KERNEL(scatter_pipeline)(CF_LAUNCH launch)
{
    cf::Rooted<cf::Flow::from_root>(launch).pipeline();
}

CF_KERNEL(scatter_one_shot_general)(CF_LAUNCH launch, const __grid_constant__ cf_parts parts)
{
    cf::Rooted<cf::Flow::from_root, true>(launch, &parts).one_shot();
}

CF_KERNEL(scatter_pipeline_general)(CF_LAUNCH launch, const __grid_constant__ cf_parts parts)
{
    cf::Rooted<cf::Flow::from_root, true>(launch, &parts).pipeline();
}

CF_RELAY_KERNEL(scatter_relay, false)
