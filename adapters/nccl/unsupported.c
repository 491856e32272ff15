/*
 * The rest of what NCCL 2.28 to 2.32 export. If one were missing, the loader would find it in the
 * real NCCL and hand that our communicator. Unread arguments are not declared.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "adapters/nccl/error.h"

static ncclResult_t refuse(const char *function, const char *part)
{
    return cf_nccl_fail(ncclInvalidUsage,
                        "%s is not supported by Collforge, which lacks %s: turn that off in the "
                        "program, or run it on NCCL",
                        function, part);
}

#define ANSWER(type, name, part, ...)                                                              \
    type p##name(void)                                                                             \
    {                                                                                              \
        refuse(#name, part);                                                                       \
        return __VA_ARGS__;                                                                        \
    }                                                                                              \
    CF_NCCL_EXPORT(name)

#define DEVICE_API "NCCL's device API"
#define LACKS(name, part) ANSWER(ncclResult_t, name, part, ncclInvalidUsage)
#define DEVICE(name) LACKS(name, DEVICE_API)
#define PARAMETER(name) LACKS(name, "NCCL's parameters")

/* These have no result to return: a team is empty, and a number is -1. */
#define TEAM(name) ANSWER(ncclTeam_t, name, DEVICE_API, (ncclTeam_t){0})
#define NUMBER(name) ANSWER(int, name, DEVICE_API, -1)

DEVICE(ncclDevCommCreate);
DEVICE(ncclDevCommDestroy);
DEVICE(ncclGetCftDeviceLeInfo);
DEVICE(ncclGetLsaDevicePointer);
DEVICE(ncclGetLsaMultimemDevicePointer);
DEVICE(ncclGetMultimemDeviceLeInfo);
DEVICE(ncclGetMultimemDevicePointer);
DEVICE(ncclGetPeerDeviceLeInfo);
DEVICE(ncclGetPeerDevicePointer);
DEVICE(ncclGinBarrierCreateRequirement);
DEVICE(ncclGinInboxA2ACreateRequirement);
DEVICE(ncclGinOutboxCreateRequirement);
DEVICE(ncclLLA2ACreateRequirement);
DEVICE(ncclLsaBarrierCreateRequirement);
NUMBER(ncclLLA2ACalcSlots);
NUMBER(ncclTeamRankToLsa);
NUMBER(ncclTeamRankToWorld);
TEAM(ncclTeamCft);
TEAM(ncclTeamCftMultimem);
TEAM(ncclTeamLsa);
TEAM(ncclTeamRail);
TEAM(ncclTeamWorld);

LACKS(ncclPutSignal, "one-sided calls");
LACKS(ncclSignal, "one-sided calls");
LACKS(ncclWaitSignal, "one-sided calls");

LACKS(ncclCommMemStats, "memory that can be suspended");
LACKS(ncclCommResume, "memory that can be suspended");
LACKS(ncclCommSuspend, "memory that can be suspended");

LACKS(ncclSetEncryption, "encrypted connections");

PARAMETER(ncclParamBind);
PARAMETER(ncclParamGet);
PARAMETER(ncclParamGetAllParameterKeys);
PARAMETER(ncclParamGetI8);
PARAMETER(ncclParamGetI16);
PARAMETER(ncclParamGetI32);
PARAMETER(ncclParamGetI64);
PARAMETER(ncclParamGetParameter);
PARAMETER(ncclParamGetStr);
PARAMETER(ncclParamGetU8);
PARAMETER(ncclParamGetU16);
PARAMETER(ncclParamGetU32);
PARAMETER(ncclParamGetU64);

void pncclParamDumpAll(void)
{
    refuse("ncclParamDumpAll", "NCCL's parameters");
}
CF_NCCL_EXPORT(ncclParamDumpAll);

/* These have NCCL read its logging variables again, which the adapter does each time. */
void pncclResetDebugInit(void)
{
}
CF_NCCL_EXPORT(ncclResetDebugInit);

void ncclResetDebugInitInternal(void)
{
}

/*
 * NCCL 2.30.3 and 2.30.4 export three of their internals, and call them as they are loaded. Under
 * LD_PRELOAD those calls come here, and must go back. Fills in a function pointer, if there is one.
 */
static bool find_in_caller(const char *name, const void *caller, void *function)
{
    static const char here = 0;
    Dl_info own;
    Dl_info place;
    void *library =
        dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = library ? dlsym(library, name) : NULL;

    if (library)
        dlclose(library);
    if (!found || !dladdr(found, &place) || !dladdr(&here, &own) ||
        place.dli_fbase == own.dli_fbase) {
        refuse(name, "NCCL's parameters");
        return false;
    }
    memcpy(function, (const void *)&found, sizeof found);
    return true;
}

#define HAND_BACK(type, name, parameters, ...)                                                     \
    type name parameters                                                                           \
    {                                                                                              \
        __typeof__(name) *own;                                                                     \
                                                                                                   \
        return find_in_caller(#name, __builtin_return_address(0), (void *)&own) ? own(__VA_ARGS__) \
                                                                                : 0;               \
    }

HAND_BACK(void *, ncclParamRegistryInstance, (void), )
HAND_BACK(const char *, ncclParamEnvPluginGet, (const char *key), key)
HAND_BACK(bool, ncclParamIsCacheDisabled, (const char *key), key)
