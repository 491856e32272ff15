foreach(name IN ITEMS code damage packages)
    # The first run fetches toolkits.
    cf_add_pytest(test_${name}.py LABELS cli TIMEOUT 600)
endforeach()
cf_add_pytest(test_cuobjdump.py LABELS whole-build TIMEOUT 600)
