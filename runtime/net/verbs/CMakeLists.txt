target_sources(cf_runtime PRIVATE
    adapter.c choice.c gpudirect.c library.c links.c on_demand.c ports.c route.c setup.c sysfs.c
    transport.c)
target_compile_definitions(cf_runtime PUBLIC CF_HAVE_IB)
target_link_libraries(cf_runtime PUBLIC cf_verbs_headers)
