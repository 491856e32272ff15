target_sources(cf_runtime PRIVATE driver.c gpu.c order.c plan.c share.c vmm.c window.c)
