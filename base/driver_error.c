#include "base/driver_error.h"

#include "base/text.h"

static const struct cf_driver_error errors[] = {
    {CF_DRIVER_NOT_STARTED, "cannot work in a process forked after its parent used CUDA",
     "fork first"},
    {CF_DRIVER_STUB, "is the toolkit's link stub, not a driver",
     "take its stubs folder out of LD_LIBRARY_PATH"},
    {CF_DRIVER_NO_GPU, "sees no GPU", "check nvidia-smi and CUDA_VISIBLE_DEVICES"},
    {CF_DRIVER_NO_IMAGE, "finds no code for this GPU", "add the GPU to the arch list"},
    {CF_DRIVER_PTX_TOO_NEW, "is older than the PTX",
     "update the driver or build a cubin for this GPU"},
    {CF_DRIVER_MISMATCH, "does not match the kernel driver",
     "reboot if the driver was just updated, or point COLLFORGE_LIBCUDA at the one that does"},
    {CF_DRIVER_NO_COMPAT, "is a forward compatibility library, which this GPU cannot use",
     "update the kernel driver, or use the system's libcuda with a variant for an older CUDA"},
};

const struct cf_driver_error *cf_driver_error_find(int number)
{
    for (size_t i = 0; i < CF_COUNT_OF(errors); i++)
        if (errors[i].number == number)
            return &errors[i];
    return NULL;
}
