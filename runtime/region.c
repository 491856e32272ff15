#include "runtime/region.h"

#include <stdlib.h>

#include "runtime/bootstrap/socket.h"
#include "runtime/gpu/share.h"

struct cf_region {
    cf_region *next;
    unsigned slot;
    cf_region_entry entry;
    uintptr_t address;
    size_t bytes;
    bool shared;
    struct cf_mapping mappings[CF_MAX_RANKS];
};

struct proposal {
    struct cf_shared_buffer offer;
    bool slot_taken[CF_MAX_REGIONS];
};

uint64_t cf_regions_place(const cf_comm *comm, const cf_buffer *buffer, uint64_t *serial)
{
    if (!buffer->shared || buffer->bytes == 0)
        return CF_PLACE_UNUSED;
    for (const cf_region *region = comm->regions; region; region = region->next) {
        uintptr_t offset = (uintptr_t)buffer->address - region->address;

        if (region->shared && offset < region->bytes && buffer->bytes <= region->bytes - offset) {
            *serial = region->entry.serial;
            return (uint64_t)region->slot << CF_PLACE_SLOT_SHIFT | offset;
        }
    }
    return CF_PLACE_PRIVATE;
}

/* The finaliser of SplitMix64, so that sums over different sets of serials differ. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* Writes one slot and the hash of the list to the GPU, on which no call may be running. */
static cf_status publish(cf_comm *comm, unsigned slot, const cf_region_entry *entry)
{
    CUdeviceptr table = CF_WINDOW_FIELD(&comm->window, comm->bootstrap.rank, region);
    uint64_t hash = 0;
    CUresult result;

    for (const cf_region *region = comm->regions; region; region = region->next)
        hash += scramble(region->entry.serial);
    result =
        cf_cu.copy_to_gpu(table + slot * sizeof *entry, entry, sizeof *entry, comm->gpu.stream);
    if (result == CUDA_SUCCESS)
        result = cf_cu.copy_to_gpu(CF_WINDOW_FIELD(&comm->window, comm->bootstrap.rank, registry),
                                   &hash, sizeof hash, comm->gpu.stream);
    if (result != CUDA_SUCCESS)
        return cf_driver_check(result, "update the GPU's table of regions");
    return cf_gpu_finish(&comm->gpu, &comm->patience);
}

static void free_region(cf_region *region)
{
    for (int rank = 0; rank < CF_MAX_RANKS; rank++)
        cf_share_unmap(&region->mappings[rank]);
    free(region);
}

void cf_regions_free(cf_comm *comm)
{
    while (comm->regions) {
        cf_region *region = comm->regions;

        comm->regions = region->next;
        free_region(region);
    }
}

static cf_status withdraw(cf_comm *comm, cf_region **link)
{
    cf_region *region = *link;
    cf_status status = CF_OK;

    *link = region->next;
    if (comm->path == CF_PATH_KERNELS)
        status = publish(comm, region->slot, &(cf_region_entry){0});
    free_region(region);
    return status;
}

static cf_status choose_slot(const struct proposal *proposals, int ranks, unsigned *slot)
{
    for (*slot = 0; *slot < CF_MAX_REGIONS; ++*slot) {
        int rank = 0;

        while (rank < ranks && !proposals[rank].slot_taken[*slot])
            rank++;
        if (rank == ranks)
            return CF_OK;
    }
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "a communicator holds up to %d regions: deregister one on every rank, or "
                   "register a few large buffers and use parts of them",
                   CF_MAX_REGIONS);
}

/* Collective. Swaps offers and maps what it can. */
static cf_status map_peers(cf_comm *comm, cf_region *region, cf_status own)
{
    int ranks = comm->bootstrap.ranks;
    struct proposal mine = {0};
    struct proposal all[CF_MAX_RANKS];
    int fd = -1;
    int fds[CF_MAX_RANKS];
    cf_status status = own;

    for (const cf_region *other = comm->regions; other; other = other->next)
        mine.slot_taken[other->slot] = true;
    if (status == CF_OK)
        status = cf_share_offer((const void *)region->address, region->bytes, &mine.offer, &fd);
    status =
        cf_bootstrap_exchange(&comm->bootstrap, status,
                              &(struct cf_exchange){&mine, all, sizeof mine, &fd, fds, NULL, 0});
    cf_fd_close(&fd);
    if (status != CF_OK)
        return status;
    status = choose_slot(all, ranks, &region->slot);
    for (int rank = 0; rank < ranks; rank++) {
        if (status == CF_OK)
            region->entry.base[rank] =
                cf_share_map(comm, rank, &all[rank].offer, fds[rank], &region->mappings[rank]);
        cf_fd_close(&fds[rank]);
    }
    return status;
}

/* Collective. Enters the region, and learns whether everyone reaches this rank's buffer. */
static cf_status commit(cf_comm *comm, cf_region *region)
{
    cf_region_entry entries[CF_MAX_RANKS];
    int me = comm->bootstrap.rank;
    cf_status status;

    region->entry.serial = ++comm->region_serial;
    region->next = comm->regions;
    comm->regions = region;
    status = publish(comm, region->slot, &region->entry);
    status = cf_bootstrap_exchange(
        &comm->bootstrap, status,
        &(struct cf_exchange){.mine = &region->entry, .all = entries, .size = sizeof *entries});
    if (status != CF_OK) {
        withdraw(comm, &comm->regions);
        return status;
    }
    region->shared = true;
    for (int rank = 0; rank < comm->bootstrap.ranks; rank++)
        region->shared = region->shared && entries[rank].base[me] != 0;
    if (!region->shared && region->bytes > 0)
        cf_log(CF_LOG_INFO, "rank %d cannot share the buffer at %p, so calls on it use scratch", me,
               (void *)region->address);
    return CF_OK;
}

static cf_status register_region(cf_comm *comm, void *buffer, size_t bytes, cf_region **result)
{
    cf_region *region = calloc(1, sizeof *region);
    cf_status status;

    if (!region || !result) {
        status = region ? cf_fail(CF_ERROR_ARGUMENT, "cf_comm_register: region is NULL")
                        : cf_fail_memory();
        free(region);
        return comm->path == CF_PATH_KERNELS ? cf_bootstrap_agree(&comm->bootstrap, status)
                                             : status;
    }
    /* Only the ops' own kernels reach into other ranks' buffers. */
    if (comm->path != CF_PATH_KERNELS) {
        region->next = comm->regions;
        *result = comm->regions = region;
        return CF_OK;
    }
    region->address = (uintptr_t)buffer;
    region->bytes = bytes;
    status = cf_comm_drain(comm);
    if (status == CF_OK && cf_status_lasts(cf_comm_check(comm)))
        status = cf_comm_check(comm);
    status = map_peers(comm, region, status);
    if (status != CF_OK) {
        free_region(region);
        return status;
    }
    status = commit(comm, region);
    if (status == CF_OK)
        *result = region;
    return status;
}

cf_status cf_comm_register(cf_comm *comm, void *buffer, size_t bytes, cf_region **region)
{
    struct cf_visit visit;
    cf_status status;

    if (region)
        *region = NULL;
    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    visit = cf_gpu_enter(&comm->gpu);
    status = register_region(comm, buffer, bytes, region);
    /* To the bootstrap, an abort looks like a timeout. */
    if (status != CF_OK && __atomic_load_n(comm->bootstrap_patience.cancel, __ATOMIC_RELAXED))
        status = cf_comm_check(comm);
    cf_gpu_leave(&comm->gpu, visit);
    return cf_comm_result(comm, status);
}

cf_status cf_comm_deregister(cf_comm *comm, cf_region *region)
{
    struct cf_visit visit;
    cf_region **link;
    cf_status status;

    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    if (!region)
        return CF_OK;
    for (link = &comm->regions; *link != region; link = &(*link)->next)
        if (!*link)
            return cf_comm_result(comm, cf_fail(CF_ERROR_ARGUMENT,
                                                "cf_comm_deregister: the region is not, or no "
                                                "longer, one of this communicator's"));
    visit = cf_gpu_enter(&comm->gpu);
    status = cf_comm_drain(comm);
    if (status == CF_OK)
        status = withdraw(comm, link);
    cf_gpu_leave(&comm->gpu, visit);
    return cf_comm_result(comm, status);
}

int cf_region_is_shared(const cf_region *region)
{
    return region && region->shared;
}
