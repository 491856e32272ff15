#include "tests/builder/scratch.h"

#include <sys/stat.h>
#include <unistd.h>

#include "builder/util/json.h"
#include "builder/util/process.h"

TEST(lists_grow_and_end_with_null)
{
    struct cf_strings list = {0};

    for (int i = 0; i < 100; i++) {
        cf_strings_add(&arena, &list, cf_format(&arena, "%d", i));
        assert_null(list.items[list.count]);
    }
    assert_string_equal(list.items[0], "0");
    assert_string_equal(list.items[99], "99");
}

TEST(text_is_split_joined_and_replaced)
{
    struct cf_strings pieces = cf_strings_split(&arena, ",b;;a c,", ",;");

    cf_strings_sort(&pieces);
    assert_string_equal(cf_strings_join(&arena, &pieces, "|"), "a c|b");
    assert_string_equal(cf_replace(&arena, "aXbXX", "X", "XX"), "aXXbXXXX");
    assert_string_equal(cf_trim(&arena, " \t a b\r\n"), "a b");
    assert_int_equal(cf_strings_split(&arena, NULL, ",").count, 0);
}

TEST(json_nests_and_escapes)
{
    struct cf_json json = {.buffer.arena = &arena};

    cf_json_begin_object(&json, NULL);
    cf_json_string(&json, "a\"", "\\\n\xC3\xA9\xFF\xED\xA0");
    cf_json_begin_array(&json, "empty");
    cf_json_end_array(&json);
    cf_json_begin_array(&json, "list");
    cf_json_number(&json, NULL, UINT64_MAX);
    cf_json_string(&json, NULL, NULL);
    cf_json_end_array(&json);
    cf_json_end_object(&json);
    assert_string_equal(
        json.buffer.text,
        "{\n  \"a\\\"\": \"\\\\\\u000a\xC3\xA9\\ufffd\\ufffd\\ufffd\",\n"
        "  \"empty\": [],\n  \"list\": [\n    18446744073709551615,\n    null\n  ]\n}");
}

TEST(paths_resolve_beyond_what_exists)
{
    scratch_file("real/file", "");
    assert_int_equal(symlink("real", scratch_path("link")), 0);
    assert_string_equal(cf_path_resolve(&arena, scratch_path("link/./new/../other/")),
                        scratch_path("real/other"));
    assert_string_equal(cf_path_parent(&arena, "/a"), "/");
    assert_string_equal(cf_path_parent(&arena, "a/b//"), "a");
    assert_string_equal(cf_path_parent(&arena, "a"), ".");
}

TEST(a_glob_takes_its_folder_literally_and_sorts_by_version)
{
    scratch_file("[x]*/v-12.9", "");
    scratch_file("[x]*/v-12.10", "");

    struct cf_strings found = cf_path_glob(&arena, scratch_path("[x]*"), "v-*");

    assert_int_equal(found.count, 2);
    assert_string_equal(cf_path_name(found.items[0]), "v-12.10");
}

static ino_t inode_of(const char *path)
{
    struct stat about = {0};

    assert_int_equal(stat(path, &about), 0);
    return about.st_ino;
}

TEST(writing_the_same_text_leaves_the_file_alone)
{
    ino_t first = inode_of(scratch_file("same", "one"));

    assert_int_equal(inode_of(scratch_file("same", "one")), first);
    assert_int_not_equal(inode_of(scratch_file("same", "two")), first);
}

TEST(a_discarded_draft_leaves_the_old_file_and_nothing_else)
{
    const char *path = scratch_file("drafts/file", "old");
    struct cf_strings files;
    struct cf_draft draft;
    const char *text;

    assert_int_equal(cf_draft_create(&arena, path, "new", 3, &draft), CF_OK);
    cf_draft_discard(&draft);
    assert_int_equal(cf_file_read(&arena, path, &text, NULL), CF_OK);
    assert_string_equal(text, "old");
    assert_int_equal(cf_folder_list(&arena, scratch_path("drafts"), &files), CF_OK);
    assert_int_equal(files.count, 1);
}

TEST(removing_a_folder_follows_no_link)
{
    const char *kept = scratch_file("kept/file", "");

    scratch_file("doomed/file", "");
    assert_int_equal(symlink("../kept", scratch_path("doomed/link")), 0);
    assert_int_equal(cf_path_remove(scratch_path("doomed")), CF_OK);
    assert_false(cf_path_is_folder(scratch_path("doomed")));
    assert_true(cf_path_is_file(kept));
}

TEST(arguments_reach_a_program_as_text)
{
    const struct cf_process process = {.argv = CF_ARGV("printf", "<%s>", "a b", "$HOME;*")};
    const char *output;

    assert_int_equal(cf_process_run(&arena, &process, &output), CF_OK);
    assert_string_equal(output, "<a b><$HOME;*>");
}

TEST(a_failed_program_is_named_and_its_output_kept)
{
    const struct cf_process failing = {.argv = CF_ARGV("sh", "-c", "echo $WORD $PWD >&2; exit 3"),
                                       .folder = "/",
                                       .environment = CF_ARGV("WORD=oops")};
    const struct cf_process absent = {.argv = CF_ARGV("no-such-program-here")};
    const char *output;

    assert_int_equal(cf_process_run(&arena, &failing, &output), CF_ERROR_SYSTEM);
    assert_string_equal(cf_last_error(), "sh failed with status 3");
    assert_string_equal(output, "oops /\n");
    assert_int_equal(cf_process_run(&arena, &absent, &output), CF_ERROR_SYSTEM);
    assert_contains(cf_last_error(), "no-such-program-here");
}

TEST(programs_run_side_by_side_and_none_starts_after_a_failure)
{
    const char *meet = ": >$0; for i in $(seq 300); do [ -e $1 ] && exit; sleep 0.1; done; exit 1";
    const char *folder = scratch_path(".");
    const struct cf_process pair[] = {
        {.argv = CF_ARGV("sh", "-c", meet, "a", "b"), .folder = folder},
        {.argv = CF_ARGV("sh", "-c", meet, "b", "a"), .folder = folder}};
    const struct cf_process row[] = {{.argv = CF_ARGV("false")},
                                     {.argv = CF_ARGV("touch", scratch_path("late"))}};

    assert_int_equal(cf_processes_run_quietly(&arena, pair, 2, 2), CF_OK);
    assert_int_equal(cf_processes_run_quietly(&arena, row, 2, 1), CF_ERROR_SYSTEM);
    assert_string_equal(cf_last_error(), "false failed with status 1");
    assert_false(cf_path_is_file(scratch_path("late")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_grow_and_end_with_null),
        cmocka_unit_test(text_is_split_joined_and_replaced),
        cmocka_unit_test(json_nests_and_escapes),
        cmocka_unit_test(paths_resolve_beyond_what_exists),
        cmocka_unit_test(a_glob_takes_its_folder_literally_and_sorts_by_version),
        cmocka_unit_test(writing_the_same_text_leaves_the_file_alone),
        cmocka_unit_test(a_discarded_draft_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(removing_a_folder_follows_no_link),
        cmocka_unit_test(arguments_reach_a_program_as_text),
        cmocka_unit_test(a_failed_program_is_named_and_its_output_kept),
        cmocka_unit_test(programs_run_side_by_side_and_none_starts_after_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
