set(sources avx2.c avx512.c copy.c f8.c neon.c plain.c reduce.c tiles.c)
target_sources(cf_runtime PRIVATE ${sources})

# These come after a packager's flags, and so undo -ffast-math and its parts. Unoptimised, the
# loops take minutes to compile.
set_property(SOURCE ${sources} TARGET_DIRECTORY cf_runtime
    APPEND PROPERTY COMPILE_OPTIONS -fno-fast-math -ffp-contract=off $<$<CONFIG:Debug>:-O2>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set_property(SOURCE avx2.c TARGET_DIRECTORY cf_runtime
        APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mf16c)
    set_property(SOURCE avx512.c TARGET_DIRECTORY cf_runtime
        APPEND PROPERTY COMPILE_OPTIONS -mavx512f -mavx512bw -mavx512dq)
endif()
