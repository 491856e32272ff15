target_sources(cf_runtime PRIVATE
    code.c driver.c elf.c gpu.c launch.c libcuda.c libcuda_files.c libcuda_rules.c order.c plan.c proxy.c
    setup.c share.c trial.c vmm.c window.c)
