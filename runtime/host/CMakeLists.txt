target_sources(cf_runtime PRIVATE
    flow.c lane.c meet.c pipe.c queue.c rooted.c segment.c signal.c stall.c tree.c work.c)
