# The timeouts leave room for a first run, which fetches toolkits.
cf_add_pytest(test_code.py LABELS cli TIMEOUT 600)

# With this label ci/test runs them once, under the sanitizers.
foreach(name IN ITEMS cuobjdump damage packages)
    cf_add_pytest(test_${name}.py LABELS whole-build TIMEOUT 600)
endforeach()
