target_sources(cf_runtime PRIVATE choice.c line.c network.c sentry.c stream.c switchboard.c tcp.c)

if(COLLFORGE_USE_IB)
    add_subdirectory(verbs)
endif()
