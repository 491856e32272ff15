cf_add_pytest(test_toolchains.py LABELS whole-build TIMEOUT 600)
cf_add_pytest(test_launchers.py LABELS once TIMEOUT 900)
cf_add_pytest(test_packages.py MATRIX TIMEOUT 900)
cf_add_pytest(test_emulated.py MATRIX TIMEOUT 900)
