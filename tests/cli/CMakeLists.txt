foreach(name IN ITEMS archs command_line detection index new toolkits)
    cf_add_pytest(test_${name}.py LABELS cli)
endforeach()
cf_add_pytest(test_real_toolkits.py LABELS whole-build TIMEOUT 900)
