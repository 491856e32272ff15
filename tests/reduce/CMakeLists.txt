# Plain C, so that they also run on machines that have other CPUs and no cmocka.
add_executable(reduce_flavour model.c test_flavour.c)
add_executable(reduce_speed speed.c)
foreach(program IN ITEMS reduce_flavour reduce_speed)
    target_sources(${program} PRIVATE
        "$<FILTER:$<TARGET_OBJECTS:cf_runtime>,INCLUDE,/reduce/[^/]*$>")
    target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
    target_link_libraries(${program} PRIVATE cf_base m)
endforeach()
# The model needs exact arithmetic too.
target_compile_options(reduce_flavour PRIVATE -fno-fast-math -ffp-contract=off $<$<CONFIG:Debug>:-O2>)

foreach(flavour IN ITEMS plain neon avx2 avx512)
    add_test(NAME reduce_${flavour} COMMAND reduce_flavour ${flavour})
    set_tests_properties(reduce_${flavour} PROPERTIES LABELS unit SKIP_RETURN_CODE 77 TIMEOUT 120)
endforeach()

if(COLLFORGE_TESTS)
    cf_add_pytest(test_cuda_fp8.py LABELS once)
    cf_add_pytest(test_other_cpus.py TIMEOUT 600 LABELS once)
endif()
