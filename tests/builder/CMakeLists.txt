foreach(name IN ITEMS check jobs list_properties op_ini util)
    cf_add_unit_test(builder_${name} SOURCES test_${name}.c LIBRARIES cf_builder)
endforeach()
