cf_add_pytest(test_run.py LABELS once)
foreach(name IN ITEMS modules mpi packages projects tarballs)
    cf_add_pytest(test_${name}.py MATRIX TIMEOUT 900)
endforeach()
