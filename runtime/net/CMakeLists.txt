target_sources(cf_runtime PRIVATE choice.c network.c sentry.c stream.c tcp.c)

if(COLLFORGE_USE_IB)
    add_subdirectory(verbs)
endif()
