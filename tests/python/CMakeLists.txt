# Python cannot load a sanitized library, so all of these run in the plain build only.
function(add_python_test name)
    cf_add_pytest(test_${name}.py ${ARGN})
    set_property(TEST python_${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
        "PYTHONPATH=set:${PROJECT_SOURCE_DIR}/adapters/python" OPENBLAS_NUM_THREADS=set:1
        "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endfunction()

foreach(name IN ITEMS calls cupy host life oldest stand_in torch variants)
    add_python_test(${name} TIMEOUT 600 LABELS once)
endforeach()
add_python_test(matrix MATRIX)
add_python_test(wheels TIMEOUT 1800 LABELS once)
set_tests_properties(python_cupy python_torch PROPERTIES RESOURCE_LOCK gpu)
