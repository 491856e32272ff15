target_sources(cf_runtime PRIVATE
    driver.c gpu.c launch.c order.c plan.c proxy.c setup.c share.c trial.c vmm.c window.c)
