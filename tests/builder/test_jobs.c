/* On copies of the files that the kernel shows. */
#include "tests/builder/scratch.h"

#include "builder/toolchain/jobs.h"

#define PLENTY "MemTotal: 999999999 kB\nMemAvailable:   999999999 kB\n"

TEST(cores_limit_a_machine_with_memory_to_spare)
{
    scratch_file("a/proc/meminfo", PLENTY);
    assert_int_equal(cf_jobs_within(&arena, scratch_path("a"), 64), 64);
    assert_int_equal(cf_jobs_within(&arena, scratch_path("no-proc"), 64), 64);
}

TEST(free_memory_limits_many_cores_but_never_to_none)
{
    scratch_file("b/proc/meminfo", "MemTotal: 999999999 kB\nMemAvailable:   8388608 kB\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("b"), 64), 5);
    scratch_file("b/proc/meminfo", "MemAvailable: 1000 kB\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("b"), 64), 1);
}

TEST(a_limit_on_an_outer_control_group_counts)
{
    scratch_file("c/proc/meminfo", PLENTY);
    scratch_file("c/proc/self/cgroup", "0::/job/step\n");
    scratch_file("c/sys/fs/cgroup/job/memory.max", "8589934592\n");
    scratch_file("c/sys/fs/cgroup/job/memory.stat", "anon 3221225472\nfile 5000000000\n");
    scratch_file("c/sys/fs/cgroup/job/step/memory.max", "max\n");
    scratch_file("c/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("c"), 64), 3);
    scratch_file("c/sys/fs/cgroup/job/step/cpu.max", "150000 100000\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("c"), 64), 2);
}

TEST(the_first_version_of_control_groups_counts_too)
{
    scratch_file("d/proc/meminfo", PLENTY);
    scratch_file("d/proc/self/cgroup", "5:memory:/job\n3:cpu,cpuacct:/\n");
    scratch_file("d/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6442450944\n");
    scratch_file("d/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    scratch_file("d/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("d"), 64), 4);
    scratch_file("d/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    assert_int_equal(cf_jobs_within(&arena, scratch_path("d"), 64), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cores_limit_a_machine_with_memory_to_spare),
        cmocka_unit_test(free_memory_limits_many_cores_but_never_to_none),
        cmocka_unit_test(a_limit_on_an_outer_control_group_counts),
        cmocka_unit_test(the_first_version_of_control_groups_counts_too),
    };

    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
