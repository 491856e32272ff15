target_sources(cf_runtime PRIVATE
    allgather.c detect.c folder.c launch.c notice.c pmi.c pmi_socket.c pmix.c process.c secret.c
    sha256.c)
