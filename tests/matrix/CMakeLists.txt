# The one build of all variants, for every test that is added with MATRIX.
cf_add_pytest(test_fixture.py LABELS once TIMEOUT 1800)
set_tests_properties(matrix_fixture PROPERTIES FIXTURES_SETUP matrix)
