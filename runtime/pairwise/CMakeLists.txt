target_sources(cf_runtime PRIVATE dispute.c engine.c far.c launch.c near.c state.c submit.c)
