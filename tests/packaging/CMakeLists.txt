foreach(name IN ITEMS incremental interruptions outside_op release verbs_headers)
    cf_add_pytest(test_${name}.py LABELS whole-build TIMEOUT 900)
endforeach()
