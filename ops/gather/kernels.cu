#include <collforge/device/relay.cuh>
#include <collforge/device/rooted.cuh>

CF_KERNEL(gather_one_shot)(CF_LAUNCH launch)
{
    cf::Rooted<cf::Flow::to_root>(launch).one_shot();
}

CF_KERNEL(gather_pipeline)(CF_LAUNCH launch)
{
    cf::Rooted<cf::Flow::to_root>(launch).pipeline();
}

CF_RELAY_KERNEL(gather_relay, false)
