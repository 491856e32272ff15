find_package(Threads REQUIRED)

add_library(cf_runtime OBJECT
    bootstrap.c call.c check.c comm.c driver.c gpu.c hub.c modules.c order.c packet.c plan.c
    region.c registry.c setup.c share.c signature.c socket.c status.c switch_points.c types.c
    unique_id.c vmm.c wait.c window.c)
target_include_directories(cf_runtime PUBLIC include)
target_link_libraries(cf_runtime
    PUBLIC cf_base cf_generated_headers cf_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(cf_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)
