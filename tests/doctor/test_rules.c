#include <stdio.h>
#include <stdlib.h>

#include "base/fatbin.h"
#include "base/text.h"
#include "runtime/gpu/libcuda.h"
#include "tests/unit.h"

TEST(versions_are_found_among_words)
{
    static const char *const cases[][2] = {
        {"580.95.05", "580.95.05"},
        {"NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.12  Wed Sep", "535.104.12"},
        {"NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  550.78  Release", "550.78"},
        {"1.1", ""},
        {"580", ""},
        {"580.95.05.debug", ""},
        {"580.9999999999999999999999999999999", ""},
        {"", ""},
    };

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++)
        assert_string_equal(cf_driver_version_find(cases[i][0]).text, cases[i][1]);
}

TEST(branches_are_read_from_the_note)
{
    static const struct {
        const char *json;
        size_t count;
        unsigned last;
    } cases[] = {
        {"{\"format\":1,\"CUDA version\":\"13.2\",\"driver\":[535,570,595],\"device\":[1]}", 3,
         595},
        {"{\"Device\": [1, 2], \"Driver\" : [ 535 , 550 ]}", 2, 550},
        {"{\"driver\":[],\"device\":[1]}", 0, 0},
        {"{\"driver\":null,\"device\":[1]}", 0, 0},
        {"{\"driver\"", 0, 0},
    };

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        struct cf_libcuda_file file = {0};

        cf_libcuda_read_branches(
            (struct cf_view){(const void *)cases[i].json, strlen(cases[i].json)}, &file);
        assert_int_equal(file.branch_count, cases[i].count);
        assert_int_equal(file.branches[cases[i].count ? cases[i].count - 1 : 0], cases[i].last);
    }
}

TEST(models_give_their_cc)
{
    static const struct {
        const char *model;
        unsigned cc;
    } cases[] = {{"NVIDIA H100 80GB HBM3", 90}, {"NVIDIA GH200 480GB", 90}, {"NVIDIA A10G", 86},
                 {"NVIDIA A100-SXM4-40GB", 80}, {"Tesla V100-PCIE", 70},    {"NVIDIA L40S", 89},
                 {"NVIDIA RTX A4000", 0},       {"NVIDIA T400", 0},         {"Unknown", 0}};

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++)
        assert_int_equal(cf_cc_of_model(cases[i].model), cases[i].cc);
}

/* For a fatbin of compute_80, and of a cubin unless its CC is 0. */
static unsigned needed_for(unsigned toolkit, unsigned cubin, unsigned gpu)
{
    static struct cf_libcuda_node node;
    uint32_t words[4 + 2 * 16] = {CF_FATBIN_MAGIC, 16 << 16 | 1, cubin ? 128 : 64};
    cf_image image = {(void *)words, (unsigned char *)words + 16 + words[2],
                      .cuda_version = toolkit};
    const cf_op op = {.image = &image};

    for (size_t i = 0; i < 2; i++) {
        words[4 + 16 * i] = (uint32_t)i + 1;
        words[4 + 16 * i + 1] = 64;
        words[4 + 16 * i + 7] = i ? cubin : 80;
    }
    node.cc_count = gpu != 0;
    node.ccs[0] = gpu;
    return cf_libcuda_needed(&node, &(const cf_op *){&op}, 1);
}

TEST(ptx_needs_the_toolkits_own_driver)
{
    /* The toolkit, the cubin, the GPU, and the branch. */
    static const unsigned cases[][4] = {
        {12090, 80, 86, 525}, {12090, 80, 90, 575}, {12090, 80, 0, 525},  {12090, 0, 0, 575},
        {12090, 80, 70, 525}, {13020, 90, 90, 580}, {13020, 90, 100, 595}};

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++)
        assert_int_equal(needed_for(cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
}

/* "s" on the library path, "c" in cuda-compat or "x" the stub; its version; a branch it lists. */
static void describe(const char *text, struct cf_libcuda_file *file)
{
    const char *branch = strchr(text, '+');

    *file = (struct cf_libcuda_file){.version = cf_driver_version_find(text),
                                     .on_path = *text != 'c',
                                     .is_stub = *text == 'x',
                                     .branch_count = branch != NULL};
    file->branches[0] = branch ? (unsigned)strtoul(branch, NULL, 10) : 0;
    snprintf(file->path, sizeof file->path, "%s", text);
}

TEST(the_choice_for_a_package_that_needs_580)
{
    static const struct {
        const char *kernel;
        const char *files[3];
        int taken;
        enum cf_libcuda_source source;
    } cases[] = {
        {"", {NULL}, -1, CF_LIBCUDA_NONE},
        {"", {"c 580.95 +570"}, -1, CF_LIBCUDA_NONE},
        {"", {"s 570.86", "c 580.95 +570"}, 0, CF_LIBCUDA_SYSTEM},
        {"570.86", {"s 570.86", "c 580.95 +570"}, 1, CF_LIBCUDA_COMPAT},
        {"570.86", {"s 1.1", "c 580.95 +570"}, 1, CF_LIBCUDA_COMPAT},
        {"570.86", {"s 570.86", "c 580.95"}, 1, CF_LIBCUDA_COMPAT},
        {"570.86", {"c 580.95 +570"}, 0, CF_LIBCUDA_COMPAT},
        {"570.86", {"s 580.95 +570", "s 570.86"}, 0, CF_LIBCUDA_COMPAT},
        {"570.86", {"s 570.86", "c 580.95 +535"}, 0, CF_LIBCUDA_SYSTEM},
        {"570.86", {"s 570.86", "c 575.57 +570"}, 0, CF_LIBCUDA_SYSTEM},
        {"570.86", {"s 570.86", "c 580.95 +570", "c 590.44 +570"}, 2, CF_LIBCUDA_COMPAT},
        {"570.86", {"s 570.86", "c 580.95 +570", "c 590.44 +580"}, 1, CF_LIBCUDA_COMPAT},
        {"580.65", {"s 580.65", "c 590.44 +580"}, 0, CF_LIBCUDA_SYSTEM},
        {"580.65", {"s 580.95", "s 580.65"}, 1, CF_LIBCUDA_SYSTEM},
        {"580.178", {"s 580.95 +580", "s 580.178"}, 1, CF_LIBCUDA_SYSTEM},
        {"580.178", {"c 580.95 +580"}, -1, CF_LIBCUDA_NONE},
        {"580.178", {"c 580.178 +580"}, -1, CF_LIBCUDA_NONE},
        {"580.178", {"x", "s 580.95"}, 1, CF_LIBCUDA_SYSTEM},
        {"580.178", {"x"}, 0, CF_LIBCUDA_STUB},
    };
    static struct cf_libcuda_node node;
    struct cf_libcuda choice;

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        const char *const *files = cases[i].files;

        node.kernel = cf_driver_version_find(cases[i].kernel);
        for (node.file_count = 0; node.file_count < 3 && files[node.file_count]; node.file_count++)
            describe(files[node.file_count], &node.files[node.file_count]);
        cf_libcuda_decide(&node, 580, &choice);
        if (choice.source != cases[i].source ||
            strcmp(choice.path, cases[i].taken < 0 ? CF_LIBCUDA : files[cases[i].taken]) != 0)
            fail_msg("case %zu takes %s: %s", i, choice.path, choice.why);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_are_found_among_words),
        cmocka_unit_test(branches_are_read_from_the_note),
        cmocka_unit_test(models_give_their_cc),
        cmocka_unit_test(ptx_needs_the_toolkits_own_driver),
        cmocka_unit_test(the_choice_for_a_package_that_needs_580),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
