target_sources(cf_runtime PRIVATE
    address.c bootstrap.c call.c dial.c directory.c door.c frame.c hub.c identity.c interface.c
    join.c layout.c reply.c socket.c unique_id.c)
