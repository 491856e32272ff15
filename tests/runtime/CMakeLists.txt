add_library(cf_fake_cuda SHARED fake_cuda.c fake_relay.c
    "$<FILTER:$<TARGET_OBJECTS:cf_runtime>,INCLUDE,/reduce/[^/]*$>")
target_link_libraries(cf_fake_cuda PRIVATE pthread)
cf_library_add_exports(cf_fake_cuda "${CMAKE_CURRENT_SOURCE_DIR}/fake_cuda.map")
target_include_directories(cf_fake_cuda PRIVATE "${PROJECT_SOURCE_DIR}" ${CF_PUBLIC_INCLUDE_DIRS})
target_compile_definitions(cf_fake_cuda
    PRIVATE _GNU_SOURCE INTERFACE "FAKE_CUDA_PATH=\"$<TARGET_FILE:cf_fake_cuda>\"")
set_target_properties(cf_fake_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The runtime and the ops' host code, without their fatbins.
add_library(cf_runtime_support STATIC support.c)
target_include_directories(cf_runtime_support SYSTEM PRIVATE "${CMOCKA_INCLUDE_DIR}")
target_link_libraries(cf_runtime_support PUBLIC cf_runtime cf_fake_cuda)
foreach(op IN ITEMS allreduce gather scatter)
    list(TRANSFORM CF_OP_${op}_SOURCES PREPEND "${CF_OP_${op}_FOLDER}/" OUTPUT_VARIABLE sources)
    target_sources(cf_runtime_support PRIVATE ${sources})
endforeach()
foreach(op IN LISTS CF_BUILTIN_OPS)
    target_include_directories(cf_runtime_support PUBLIC "${CF_OP_${op}_FOLDER}/include")
endforeach()

foreach(name IN ITEMS calls init wait)
    cf_add_unit_test(runtime_${name} SOURCES test_${name}.c LIBRARIES cf_runtime_support TIMEOUT 120)
endforeach()
cf_add_unit_test(runtime_reference SOURCES test_reference.c LIBRARIES cf_kit)
cf_add_unit_test(runtime_crossover SOURCES test_crossover.c LIBRARIES cf_kit)
cf_add_pytest(test_against.py)
cf_add_pytest(test_bench.py LABELS sanitized)
cf_add_pytest(test_library.py)
