#include "base/cuda_table.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

#define V CF_CUDA

const struct cf_cc_row cf_cc_table[] = {
    {35, V(11, 0), V(11, 8), 0, 0, "K40"},
    {37, V(11, 0), V(11, 8), 0, 0, "K80"},
    {50, V(11, 0), V(12, 9), 0, 0, "M10"},
    {52, V(11, 0), V(12, 9), 0, 0, "M60"},
    {53, V(11, 0), V(12, 9), 0, 0, "Jetson Nano"},
    {60, V(11, 0), V(12, 9), 0, 0, "P100"},
    {61, V(11, 0), V(12, 9), 0, 0, "P40, GTX 10"},
    {62, V(11, 0), V(12, 9), 0, 0, "Jetson TX2"},
    {70, V(11, 0), V(12, 9), 0, 0, "V100"},
    {72, V(11, 0), V(12, 9), 0, 0, "Jetson Xavier"},
    {75, V(11, 0), 0, 0, 0, "T4, RTX 20"},
    {80, V(11, 0), 0, 0, 0, "A100, A30"},
    {86, V(11, 1), 0, 0, 0, "A10, A40, RTX 30"},
    {87, V(11, 4), 0, 0, 0, "Jetson Orin"},
    {88, V(13, 0), 0, 0, 0, NULL},
    {89, V(11, 8), 0, 0, 0, "L4, L40, RTX 40"},
    {90, V(11, 8), 0, V(12, 0), 0, "H100, H200"},
    {100, V(12, 8), 0, V(12, 8), V(12, 9), "B200"},
    {101, V(12, 8), V(12, 9), V(12, 8), V(12, 9), NULL}, /* then named 11.0 */
    {103, V(12, 9), 0, V(12, 9), V(12, 9), "B300"},
    {107, V(13, 4), 0, V(13, 4), V(13, 4), NULL},
    {110, V(13, 0), 0, V(13, 0), V(13, 0), "Jetson Thor"},
    {120, V(12, 8), 0, V(12, 8), V(12, 9), "RTX 50, RTX PRO 6000"},
    {121, V(12, 9), 0, V(12, 9), V(12, 9), "DGX Spark"},
};
const size_t cf_cc_count = CF_COUNT_OF(cf_cc_table);

const struct cf_cuda_row cf_cuda_table[] = {
    {V(11, 0), 70, 450}, {V(11, 1), 71, 455}, {V(11, 2), 72, 460}, {V(11, 3), 73, 465},
    {V(11, 4), 74, 470}, {V(11, 5), 75, 495}, {V(11, 6), 76, 510}, {V(11, 7), 77, 515},
    {V(11, 8), 78, 520}, {V(12, 0), 80, 525}, {V(12, 1), 81, 530}, {V(12, 2), 82, 535},
    {V(12, 3), 83, 545}, {V(12, 4), 84, 550}, {V(12, 5), 85, 555}, {V(12, 6), 85, 560},
    {V(12, 8), 87, 570}, {V(12, 9), 88, 575}, {V(13, 0), 90, 580}, {V(13, 1), 91, 590},
    {V(13, 2), 92, 595}, {V(13, 3), 0, 0},    {V(13, 4), 0, 0},
};
const size_t cf_cuda_count = CF_COUNT_OF(cf_cuda_table);

const struct cf_cc_row *cf_cc_find(unsigned cc)
{
    for (size_t i = 0; i < cf_cc_count; i++)
        if (cf_cc_table[i].cc == cc)
            return &cf_cc_table[i];
    return NULL;
}

const struct cf_cuda_row *cf_cuda_find(unsigned version)
{
    for (size_t i = 0; i < cf_cuda_count; i++)
        if (cf_cuda_table[i].version == version)
            return &cf_cuda_table[i];
    return NULL;
}

const struct cf_cuda_row *cf_cuda_find_by_ptx(unsigned ptx_version)
{
    for (size_t i = 0; ptx_version && i < cf_cuda_count; i++)
        if (cf_cuda_table[i].ptx_version >= ptx_version)
            return &cf_cuda_table[i];
    return NULL;
}

unsigned cf_target_first_cuda(struct cf_target target)
{
    const struct cf_cc_row *row = cf_cc_find(target.cc);

    if (!row)
        return 0;
    switch (target.suffix) {
    case '\0':
        return row->first;
    case 'a':
        return row->first_a;
    case 'f':
        return row->first_f;
    default:
        return 0;
    }
}

void cf_cuda_cubins(unsigned version, struct cf_target_set *cubins)
{
    static const char suffixes[] = {'\0', 'a', 'f'};

    cubins->count = 0;
    for (size_t i = 0; i < cf_cc_count; i++) {
        const struct cf_cc_row *row = &cf_cc_table[i];

        for (size_t j = 0; j < sizeof suffixes; j++) {
            struct cf_target cubin = {CF_TARGET_CUBIN, row->cc, suffixes[j]};
            unsigned first = cf_target_first_cuda(cubin);

            if (first && first <= version && (!row->last || version <= row->last))
                cf_target_set_add(cubins, cubin);
        }
    }
}

unsigned cf_cuda_min_driver(unsigned version)
{
    unsigned driver = 0;

    /* Past the table's end, the newest driver known is a lower bound. */
    for (size_t i = 0; i < cf_cuda_count; i++)
        if (cf_cuda_table[i].version <= V(CF_CUDA_MAJOR(version), 0) && cf_cuda_table[i].driver)
            driver = cf_cuda_table[i].driver;
    return driver;
}

/* Reads one to `most` digits and steps over them. */
static bool take_number(const char **text, unsigned most, unsigned *number)
{
    unsigned digits = 0;

    for (*number = 0; digits < most && isdigit((unsigned char)**text); digits++)
        *number = *number * 10 + (unsigned)(*(*text)++ - '0');
    return digits > 0;
}

static bool take_dot(const char **text)
{
    bool found = **text == '.';

    *text += found;
    return found;
}

bool cf_cuda_parse(const char *text, unsigned *version)
{
    unsigned major;
    unsigned minor;
    unsigned patch;

    if (!take_number(&text, 2, &major) || !take_dot(&text) || !take_number(&text, 2, &minor))
        return false;
    if (take_dot(&text) && !take_number(&text, 4, &patch))
        return false;
    *version = V(major, minor);
    return *text == '\0' && major > 0;
}

bool cf_cc_parse(const char *text, unsigned *cc)
{
    enum {
        OLDEST_CC = 30 /* smaller numbers are majors alone */
    };
    unsigned number;
    unsigned minor = 0;

    if (strncasecmp(text, "sm", 2) == 0)
        text += text[2] == '_' ? 3 : 2;
    if (!take_number(&text, 3, &number))
        return false;
    if (number < OLDEST_CC && take_dot(&text) && !take_number(&text, 1, &minor))
        return false;
    *cc = number < OLDEST_CC ? number * 10 + minor : number;
    return *text == '\0' && *cc >= OLDEST_CC;
}
