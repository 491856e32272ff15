cf_add_pytest(test_report.py LABELS cli TIMEOUT 300)
