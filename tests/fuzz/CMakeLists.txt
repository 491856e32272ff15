# Every build compiles the targets. test_fuzz.py links them, in a build of its own with Clang.
foreach(name IN ITEMS arch_list binary fatbin op_ini package)
    if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
        add_executable(fuzz_${name} fuzz_${name}.c)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT fuzz_${name}.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE cf_builder)
endforeach()

cf_add_pytest(test_fuzz.py LABELS whole-build TIMEOUT 600)
