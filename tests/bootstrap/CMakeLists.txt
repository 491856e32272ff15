add_library(cf_test_ranks STATIC ranks.c)
target_include_directories(cf_test_ranks SYSTEM PUBLIC "${CMOCKA_INCLUDE_DIR}")
target_link_libraries(cf_test_ranks PUBLIC cf_runtime "${CMOCKA_LIBRARY}")

foreach(name IN ITEMS bootstrap)
    cf_add_unit_test(bootstrap_${name} SOURCES test_${name}.c LIBRARIES cf_test_ranks TIMEOUT 120)
endforeach()
