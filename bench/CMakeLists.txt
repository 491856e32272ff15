add_executable(collforge-vs-nccl nccl/main.c nccl/nccl.c)
target_link_libraries(collforge-vs-nccl PRIVATE cf_kit)
