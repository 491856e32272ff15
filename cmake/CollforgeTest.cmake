# Helpers for the folders below tests/. They keep every test on the loopback interface.
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# cf_add_unit_test(NAME SOURCES ... LIBRARIES ... [TIMEOUT seconds] [LABELS ...])
function(cf_add_unit_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" TIMEOUT "SOURCES;LIBRARIES;LABELS")
    list(PREPEND test_LABELS unit)
    if(NOT test_TIMEOUT)
        set(test_TIMEOUT 120)
    endif()
    add_executable(${name} ${test_SOURCES})
    target_include_directories(${name} SYSTEM PRIVATE "${CMOCKA_INCLUDE_DIR}")
    target_link_libraries(${name} PRIVATE ${test_LIBRARIES} "${CMOCKA_LIBRARY}")
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES
        TIMEOUT ${test_TIMEOUT} LABELS "${test_LABELS}"
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo)
endfunction()

# cf_add_pytest(FILE [MATRIX] [TIMEOUT seconds] [LABELS ...])
#
# One CTest test for one file, named after its folder and itself. It counts as skipped if all of its
# cases were. With MATRIX it runs once, after the fixture `matrix`, whose output is in $CF_TEST_DIST.
# Those with the longest timeouts start first.
function(cf_add_pytest file)
    cmake_parse_arguments(PARSE_ARGV 1 test MATRIX TIMEOUT LABELS)
    if(NOT test_TIMEOUT)
        set(test_TIMEOUT 240)
    endif()
    find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter QUIET)
    get_filename_component(folder "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
    string(REGEX REPLACE "^test_(.*)\\.py$" "${folder}_\\1" name "${file}")
    add_test(NAME ${name}
        COMMAND Python3::Interpreter -B -m pytest "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
    set_tests_properties(${name} PROPERTIES
        TIMEOUT ${test_TIMEOUT} COST ${test_TIMEOUT} LABELS "${test_LABELS}" SKIP_RETURN_CODE 77
        ENVIRONMENT_MODIFICATION COLLFORGE_IFNAME=set:lo
        ENVIRONMENT "CF_TEST_BUILD=${PROJECT_BINARY_DIR};CF_TEST_BUILDER=$<TARGET_FILE:collforge-builder>")
    if(test_MATRIX)
        set_property(TEST ${name} APPEND PROPERTY FIXTURES_REQUIRED matrix)
        set_property(TEST ${name} APPEND PROPERTY LABELS once)
        set_property(TEST ${name} APPEND PROPERTY
            ENVIRONMENT "CF_TEST_DIST=${PROJECT_BINARY_DIR}/matrix/dist")
    endif()
endfunction()
