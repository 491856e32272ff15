cf_add_unit_test(doctor_rules SOURCES test_rules.c LIBRARIES cf_runtime_parts)

add_executable(doctor_program program.c)
target_compile_definitions(doctor_program PRIVATE _GNU_SOURCE)
target_link_libraries(doctor_program PRIVATE collforge ${CMAKE_DL_LIBS})
set_target_properties(doctor_program
    PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

foreach(name IN ITEMS choice job report)
    cf_add_pytest(test_${name}.py TIMEOUT 300 LABELS sanitized)
endforeach()
