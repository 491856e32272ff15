cf_add_scenarios(gpu_pairwise pairwise_host pairwise_relay main.c faults.c script.c values.c)
