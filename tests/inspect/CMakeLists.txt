# The timeouts leave room for a first run, which fetches toolkits.
# With this label ci/test runs them once, under the sanitizers.
foreach(name IN ITEMS code cuobjdump damage packages)
    cf_add_pytest(test_${name}.py LABELS whole-build TIMEOUT 600)
endforeach()
