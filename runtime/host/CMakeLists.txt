target_sources(cf_runtime PRIVATE
    deal.c flow.c from_all.c job.c lane.c meet.c pipe.c queue.c rooted.c segment.c signal.c
    stall.c to_all.c tree.c work.c)
