#include "runtime/bootstrap/directory.h"

#include <stdlib.h>

#include "base/error.h"

struct cf_listing {
    uint16_t port;
    uint16_t is_owner;
};

static int first_of_node(const struct cf_layout *layout, int rank)
{
    return cf_layout_member(layout, layout->node_of[rank], 0);
}

static bool differs_by_port_only(const struct cf_place *a, const struct cf_place *b)
{
    return cf_address_equal(&a->address, &b->address) && a->address.scope == b->address.scope &&
           a->network == b->network;
}

static cf_status learn_listings(struct cf_directory *directory, struct cf_bootstrap *world)
{
    int first = first_of_node(directory->layout, world->rank);
    struct cf_listing listing = {.port = directory->own.address.port};
    struct cf_place firsts;
    cf_status status;

    directory->listings = calloc((size_t)world->ranks, sizeof *directory->listings);
    if (!directory->listings)
        return cf_bootstrap_agree(world, cf_fail_memory());
    status = cf_bootstrap_exchange(world, CF_OK,
                                   &(struct cf_exchange){&directory->own, &firsts, sizeof firsts,
                                                         .from = &first, .from_count = 1});
    if (status != CF_OK)
        return status;
    listing.is_owner = first == world->rank || !differs_by_port_only(&directory->own, &firsts);
    return cf_bootstrap_exchange(world, CF_OK,
                                 &(struct cf_exchange){.mine = &listing,
                                                       .all = directory->listings,
                                                       .size = sizeof listing});
}

static cf_status learn_places(struct cf_directory *directory, struct cf_bootstrap *world)
{
    size_t count = 1;

    for (int rank = 0; rank < world->ranks; rank++)
        count += directory->listings[rank].is_owner != 0;
    directory->owners = calloc(count, sizeof *directory->owners);
    directory->places = calloc(count, sizeof *directory->places);
    if (!directory->owners || !directory->places)
        return cf_bootstrap_agree(world, cf_fail_memory());
    for (int rank = 0; rank < world->ranks; rank++)
        if (directory->listings[rank].is_owner)
            directory->owners[directory->owner_count++] = rank;
    return cf_bootstrap_exchange(world, CF_OK,
                                 &(struct cf_exchange){.mine = &directory->own,
                                                       .all = directory->places,
                                                       .size = sizeof directory->own,
                                                       .from = directory->owners,
                                                       .from_count = directory->owner_count});
}

cf_status cf_directory_make(struct cf_directory *directory, const struct cf_job *job,
                            const struct cf_place *own)
{
    cf_status status;

    *directory = (struct cf_directory){.layout = job->layout, .own = *own};
    status = learn_listings(directory, job->world);
    return status == CF_OK ? learn_places(directory, job->world) : status;
}

void cf_directory_free(struct cf_directory *directory)
{
    free(directory->listings);
    free(directory->owners);
    free(directory->places);
    *directory = (struct cf_directory){0};
}

static int by_rank(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

struct cf_place cf_directory_find(const struct cf_directory *directory, int rank)
{
    int owner = directory->listings[rank].is_owner ? rank : first_of_node(directory->layout, rank);
    const int *found =
        bsearch(&owner, directory->owners, (size_t)directory->owner_count, sizeof owner, by_rank);
    struct cf_place place = {0};

    if (found)
        place = directory->places[found - directory->owners];
    place.address.port = directory->listings[rank].port;
    return place;
}
