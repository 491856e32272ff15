add_executable(cluster_rank rank.c)
target_compile_definitions(cluster_rank PRIVATE _GNU_SOURCE)
target_link_libraries(cluster_rank PRIVATE collforge)

add_library(cluster_telltale MODULE telltale.c)
set_target_properties(cluster_rank cluster_telltale PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

cf_add_unit_test(cluster_threads SOURCES test_threads.c LIBRARIES cf_kit)
cf_add_pytest(test_faults.py)
cf_add_pytest(test_namespaces.py LABELS sanitized)
cf_add_pytest(test_node.py)
cf_add_pytest(test_scale.py TIMEOUT 600 LABELS once)
