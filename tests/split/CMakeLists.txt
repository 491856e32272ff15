cf_add_scenarios(gpu_split split_host split_relay scenarios.c)
# Some scenarios are for host memory alone, so both builds run it.
set_tests_properties(split_host PROPERTIES LABELS "")

if(COLLFORGE_TESTS)
    cf_add_unit_test(split_gpus SOURCES test_gpus.c LIBRARIES cf_runtime_support TIMEOUT 120)
endif()
