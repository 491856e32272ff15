# Python cannot load a sanitized library, so all of these run in the plain build only.
foreach(name IN ITEMS cupy host life stand_in torch variants)
    cf_add_pytest(test_${name}.py TIMEOUT 900 LABELS once)
    set_property(TEST python_${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
        "PYTHONPATH=set:${PROJECT_SOURCE_DIR}/adapters/python" OPENBLAS_NUM_THREADS=set:1
        "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endforeach()
set_tests_properties(python_cupy python_torch PROPERTIES RESOURCE_LOCK gpu)
