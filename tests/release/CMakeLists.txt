foreach(name IN ITEMS linters rules second_build)
    cf_add_pytest(test_${name}.py MATRIX TIMEOUT 1200)
endforeach()
cf_add_pytest(test_source.py)
