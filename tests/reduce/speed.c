/* Not a test. Prints how fast each flavour sums on one core: GB/s of sources read, at best. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/reduce/flavour.h"

enum {
    ROOM = 256 << 20,
    TRIES = 15
};

static const struct shape {
    int sources;
    size_t bytes; /* of each */
} shapes[] = {{2, 4 << 10},  {2, 64 << 10}, {8, 32 << 10}, {144, 32 << 10},
              {2, 64 << 20}, {8, 16 << 20}, {128, 1 << 20}};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double nanoseconds(cf_flavour flavour, cf_dtype type, struct shape shape, char *room)
{
    size_t calls = 1 + (4 << 20) / (shape.bytes * (size_t)shape.sources + 1024);
    cf_combine job = {.to = room,
                      .first = room + shape.bytes,
                      .stride = (int64_t)shape.bytes,
                      .count = shape.bytes / (type == CF_F32 ? 4 : 2),
                      .sources = shape.sources,
                      .own_index = -1,
                      .divisor = 1,
                      .to_type = (uint8_t)type,
                      .from_type = (uint8_t)type};
    double best = 0;

    for (int try = 0; try < TRIES; try++) {
        double start = now(), time;

        for (size_t call = 0; call < calls; call++)
            cf_reduce_as(flavour, &job);
        time = (now() - start) / (double)calls;
        best = try == 0 || time < best ? time : best;
    }
    return best;
}

static void print_row(cf_flavour flavour, cf_dtype type, char *room)
{
    printf("%-6s %-4s %9.1f", cf_flavour_name(flavour), type == CF_F32 ? "f32" : "bf16",
           nanoseconds(flavour, type, (struct shape){2, type == CF_F32 ? 4 : 2}, room));
    for (const struct shape *shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes;
         shape++)
        printf(" %12.1f",
               (double)shape->bytes * shape->sources / nanoseconds(flavour, type, *shape, room));
    printf("\n");
}

int main(void)
{
    char *room = aligned_alloc(4096, ROOM);

    if (!room)
        return 1;
    memset(room, 0x3f, ROOM);
    printf("%21s", "2 x 1: ns");
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        printf(" %3d x %5zuK", shapes[i].sources, shapes[i].bytes >> 10);
    printf("\n");
    for (cf_flavour flavour = 0; flavour < CF_FLAVOURS; flavour++) {
        if (cf_flavour_is_usable(flavour)) {
            print_row(flavour, CF_F32, room);
            print_row(flavour, CF_BF16, room);
        }
    }
    free(room);
    return 0;
}
