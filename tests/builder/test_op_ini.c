#include "tests/builder/scratch.h"

#include "base/text.h"
#include "builder/ops/op_ini.h"

#define KERNELS "kernels = k.cu\n"

static cf_status parse(const char *text, struct cf_op_spec *op)
{
    return cf_op_ini_parse(&arena, "my_op", "op.ini", text, strlen(text), op);
}

static const char *joined(const struct cf_strings *list)
{
    return cf_strings_join(&arena, list, "|");
}

static const char *summary(const char *text)
{
    struct cf_buffer out = {.arena = &arena};
    struct cf_op_spec op;

    if (parse(text, &op) != CF_OK)
        return cf_last_error();
    cf_buffer_printf(&out, "%s %s %s <%s> <%s> %s %s %s %s %s %u %u %u %d", op.package, op.version,
                     op.license, op.description, op.maintainer, op.kernels, joined(&op.sources),
                     joined(&op.cuda_flags), joined(&op.c_flags), joined(&op.link_flags),
                     op.limits.min_cc, op.limits.max_cc, op.limits.min_cuda, op.limits.needs_a);
    for (size_t i = 0; i < op.arguments.count; i++)
        cf_buffer_printf(&out, " %s=%s", op.arguments.items[i].name, op.arguments.items[i].type);
    return out.text;
}

TEST(only_the_kernels_are_needed)
{
    assert_string_equal(
        summary(KERNELS),
        "my-op 0.1.0 Unspecified <The my_op op for Collforge> <Unspecified> k.cu     0 0 0 0");
}

TEST(every_key_reads_the_same_however_it_is_saved)
{
    static const char *const files[] = {
        "[op]\nformat = 1\npackage = fast-sum\nversion = 1.2\nlicense = MIT\n"
        "description = It's C#; fast\nmaintainer = Team <t@example.org>\nkernels = k.cu\n"
        "sources = a.c, b c.c\ncuda_flags = -O3 -DX=\"a b\"\nc_flags = -O1 -g\nlink_flags = -lm\n"
        "arguments = send: in, eps: f32\nmin_cc = 9.0\nmax_cc = 10.3\nmin_cuda = 12.0\nneeds_a = "
        "yes\n",

        "\xEF\xBB\xBF; saved on Windows\r\n[ OP ]\r\n\r\n  FORMAT=1\r\n\tPackage = Fast_Sum \r\n"
        "Version = \"1.2\"\r\nLicence = 'MIT' # a comment\r\nDescription = \"It's C#; fast\"\r\n"
        "maintainer:\tTeam <t@example.org>\r\nkernels = \"k.cu\"\r\nsources = \"a.c\" 'b c.c'\r\n"
        "CUDA-Flags = -O3   '-DX=a b'\r\nc flags = \"-O1 -g\" ; another\r\nlink_flags='-lm'\r\n"
        "arguments = \"Send:IN,  eps : F32,\"\r\nMIN-CC = sm_90\r\nmax_cc = 103\r\nmin_cuda = "
        "12\r\n"
        "needs_a = TRUE",

        "needs_a=1\rmin_cuda=12.0.1\rmax_cc=10.3\rmin_cc\xC2\xA0=\xC2\xA0"
        "9\rarguments=send:in;eps:f32\r"
        "link_flags=-lm\rc_flags=-O1\t-g\rcuda_flags=-O3 -DX='a b'\rsources=a.c b c.c a.c\r"
        "kernels=k.cu\r# caf\xE9\rmaintainer=Team <t@example.org>\rdescription=It's C#; fast\r"
        "license=MIT\rversion=1.2\rpackage=fast-sum\r",
    };

    for (size_t i = 0; i < CF_COUNT_OF(files); i++)
        assert_string_equal(
            summary(files[i]),
            "fast-sum 1.2 MIT <It's C#; fast> <Team <t@example.org>> k.cu a.c|b c.c "
            "-O3|-DX=a b -O1|-g -lm 90 103 12000 1 send=in eps=f32");
}

TEST(an_error_gives_the_line_the_text_and_the_way_out)
{
    static const char *const cases[][2] = {
        {"[op]\r\n\r\nmin_c = 8.0\r\n", "op.ini:3: unknown key \"min_c\"; the nearest is min_cc"},
        {"[ops]\n", "op.ini:1: unknown section [ops]"},
        {KERNELS "min_cc 8.0\n", "op.ini:2: \"min_cc 8.0\" is not understood"},
        {KERNELS "Kernels = j.cu\n", "op.ini:2: kernels is already set on line 1"},
        {"format = 2\n", "use a newer one"},
        {"[op]\n", "names no kernels"},
        {"kernels = a.cu b.cu\n", "expected one .cu file"},
        {"sources = a.c, b.cpp\n", "b.cpp is not a .c file"},
        {"min_cc = 9,0\n", "min_cc is \"9,0\""},
        {"min_cc = 9.0a\n", "with no suffix"},
        {"min_cc = 9.5\n", "no such compute capability; the nearest is 9.0"},
        {"max_cc = 8.5\n", "no such compute capability; the nearest is 8.6"},
        {"min_cuda = twelve\n", "expected a CUDA version"},
        {"needs_a = maybe\n", "expected yes or no"},
        {"version = 1.0-rc1\n", "expected numbers with dots"},
        {"version = 1..0\n", "expected numbers with dots"},
        {"version = 1.02\n", "no leading zeros"},
        {"package = my op\n", "expected a letter"},
        {"package = collforge\n", "belongs to the runtime"},
        {"cuda_flags = -arch=sm_80\n", "-arch chooses targets"},
        {"cuda_flags = -rdc=true\n", "-rdc is for device code that is linked later"},
        {"cuda_flags = -O3 -rdc true\n", "-rdc is for"},
        {"cuda_flags = --relocatable-device-code=true\n", "--relocatable-device-code is for"},
        {"cuda_flags = -dc\n", "-dc is for"},
        {"cuda_flags = --device-c\n", "--device-c is for"},
        {"cuda_flags = -dlto\n", "-dlto is for"},
        {"cuda_flags = --dlink-time-opt\n", "--dlink-time-opt is for"},
        {"cuda_flags = -DX=$(id)\n", "would act on the $"},
        {"c_flags = -O2 > x\n", "would act on the >"},
        {"c_flags = -DX=\"a\n", "a quote is not closed"},
        {"arguments = a: float\n", "float is not a type"},
        {"arguments = a: in, a: out\n", "two arguments are named a"},
        {"arguments = a\n", "expected NAME: TYPE"},
        {"license = caf\xE9\n", "save the file as UTF-8"},
        {KERNELS "min_cc = 9.0\nmax_cc = 8.0\n", "max_cc 8.0 is below min_cc 9.0"},
    };
    struct cf_op_spec op;

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        assert_int_equal(parse(cases[i][0], &op), CF_ERROR_ARGUMENT);
        assert_contains(cf_last_error(), cases[i][1]);
    }
}

TEST(what_only_resembles_an_error_is_accepted)
{
    assert_contains(summary(KERNELS "cuda_flags = -rdc=false -rdc false\nlink_flags = -lto\n"),
                    "-rdc=false|-rdc|false  -lto");
    assert_contains(summary(KERNELS "min_cc = 15.0\n"), " 150 0 0 0");
}

TEST(utf16_is_named_as_the_cause)
{
    struct cf_op_spec op;

    assert_int_equal(cf_op_ini_parse(&arena, "a", "op.ini", "\xFF\xFE[\0o\0", 6, &op),
                     CF_ERROR_ARGUMENT);
    assert_contains(cf_last_error(), "UTF-16");
}

TEST(names_come_from_folders)
{
    static const char *const bad[] = {"/x/2fast", "/x/caf\xC3\xA9", "/x/a+b", "/x/comm", "/"};
    const char *name;

    assert_int_equal(cf_op_name_from_folder(&arena, "/x y/My-Op v2", &name), CF_OK);
    assert_string_equal(name, "my_op_v2");
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++)
        assert_int_equal(cf_op_name_from_folder(&arena, bad[i], &name), CF_ERROR_ARGUMENT);
}

TEST(loading_checks_the_files_and_anchors_include_paths)
{
    struct cf_op_spec op;

    scratch_file("tiny/op.ini", KERNELS "c_flags = -Ia -I b -I/c\n");
    assert_int_equal(cf_op_load(&arena, scratch_path("tiny"), &op), CF_ERROR_ARGUMENT);
    assert_contains(cf_last_error(), "names \"k.cu\", and there is no such file");
    scratch_file("tiny/k.cu", "");
    assert_int_equal(cf_op_load(&arena, scratch_path("tiny/"), &op), CF_OK);
    assert_string_equal(
        joined(&op.c_flags),
        cf_format(&arena, "-I%s|-I|%s|-I/c", scratch_path("tiny/a"), scratch_path("tiny/b")));
}

TEST(every_flag_that_takes_a_path_starts_from_the_ops_folder)
{
    struct cf_op_spec op;

    scratch_file("paths/k.cu", "");
    scratch_file("paths/own.h", "");
    scratch_file("paths/op.ini",
                 KERNELS "cuda_flags = -isystem a --include-path=b,c -include own.h -I=d\n"
                         "c_flags = -isystema -iquote b,c -include stdio.h -include own.h -I\n");
    assert_int_equal(cf_op_load(&arena, scratch_path("paths"), &op), CF_OK);
    assert_string_equal(cf_replace(&arena, joined(&op.cuda_flags), op.folder, "OP"),
                        "-isystem|OP/a|--include-path=OP/b,OP/c|-include|OP/own.h|-I=OP/d");
    assert_string_equal(cf_replace(&arena, joined(&op.c_flags), op.folder, "OP"),
                        "-isystemOP/a|-iquote|OP/b,c|-include|stdio.h|-include|OP/own.h|-I");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_kernels_are_needed),
        cmocka_unit_test(every_key_reads_the_same_however_it_is_saved),
        cmocka_unit_test(an_error_gives_the_line_the_text_and_the_way_out),
        cmocka_unit_test(what_only_resembles_an_error_is_accepted),
        cmocka_unit_test(utf16_is_named_as_the_cause),
        cmocka_unit_test(names_come_from_folders),
        cmocka_unit_test(loading_checks_the_files_and_anchors_include_paths),
        cmocka_unit_test(every_flag_that_takes_a_path_starts_from_the_ops_folder),
    };

    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
