cf_add_scenarios(gpu_types types_host types_relay main.c f8.c factors.c)
