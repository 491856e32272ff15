# Plain C, so that it also runs on machines that have other CPUs and no cmocka.
add_executable(reduce_flavour model.c test_flavour.c
    "$<FILTER:$<TARGET_OBJECTS:cf_runtime>,INCLUDE,/reduce/[^/]*$>")
target_include_directories(reduce_flavour PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
target_link_libraries(reduce_flavour PRIVATE cf_base m)
target_compile_options(reduce_flavour PRIVATE -fno-fast-math -ffp-contract=off)

foreach(flavour IN ITEMS plain neon avx2 avx512)
    add_test(NAME reduce_${flavour} COMMAND reduce_flavour ${flavour})
    set_tests_properties(reduce_${flavour} PROPERTIES LABELS unit SKIP_RETURN_CODE 77 TIMEOUT 120)
endforeach()
