add_library(cf_test_cluster STATIC cluster.c)
target_link_libraries(cf_test_cluster PUBLIC cf_test_ranks)

foreach(name IN ITEMS choice sentry tcp)
    cf_add_unit_test(net_${name} SOURCES test_${name}.c LIBRARIES cf_test_cluster TIMEOUT 120)
endforeach()
