#include "tools/doctor/launcher.h"

#include "runtime/launch/process.h"

cf_status cf_doctor_is_in_job(bool *in_job)
{
    const struct cf_scene scene = cf_process_scene();
    struct cf_launch launch;
    cf_status status = cf_launch_detect(&scene, &launch);

    *in_job = status == CF_OK && launch.launcher != CF_LAUNCHER_NONE;
    return status;
}
