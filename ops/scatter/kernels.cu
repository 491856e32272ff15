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

CF_RELAY_KERNEL(scatter_relay, false)
