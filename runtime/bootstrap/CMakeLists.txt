target_sources(cf_runtime PRIVATE bootstrap.c hub.c packet.c socket.c unique_id.c)
