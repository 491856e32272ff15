add_library(cf_test_cluster STATIC boards.c cluster.c)
target_link_libraries(cf_test_cluster PUBLIC cf_test_ranks)

foreach(name IN ITEMS choice directory doors sentry switchboard tcp)
    cf_add_unit_test(net_${name} SOURCES test_${name}.c LIBRARIES cf_test_cluster TIMEOUT 120)
endforeach()
