# The variants of one `collforge build` compile each object file once. A variant links the objects
# of earlier ones, which had the same compiler and flags, wherever it would compile the same.
set(COLLFORGE_REUSE_CPU "" CACHE PATH "A finished build for the same CPU")
set(COLLFORGE_REUSE_TOOLKIT "" CACHE PATH "A finished build for the same CPU and toolkit")
mark_as_advanced(COLLFORGE_REUSE_CPU COLLFORGE_REUSE_TOOLKIT)

# Which builds compile a source alike: CPU, TOOLKIT (it may read cuda.h), or VARIANT for no other.
function(cf_source_scope source result)
    file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${source}")
    set(${result} VARIANT PARENT_SCOPE)
    if(NOT path MATCHES "^(base|builder|runtime|tools)/.*\\.c$" OR path MATCHES "/verbs/")
        return()
    endif()
    file(STRINGS "${source}" lines REGEX CF_HAVE_IB)
    if(lines)
        return()
    elseif(path MATCHES "^(base|builder|runtime/(bootstrap|host|launch|net|reduce))/")
        set(${result} CPU PARENT_SCOPE)
    else()
        set(${result} TOOLKIT PARENT_SCOPE)
    endif()
endfunction()

# The linker gets borrowed objects on one side of the target's own. Sorting the sources by scope in
# every build keeps their order, so a variant has the same bytes whether it is built alone or not.
function(cf_reuse_objects target)
    get_target_property(type ${target} TYPE)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    file(RELATIVE_PATH place "${PROJECT_SOURCE_DIR}" "${folder}")
    foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}" NORMALIZE)
        cf_source_scope("${source}" scope)
        if(COLLFORGE_REUSE_${scope})
            file(RELATIVE_PATH name "${folder}" "${source}")
            string(REPLACE "../" "__/" name "${name}")
            list(APPEND borrowed_${scope}
                "${COLLFORGE_REUSE_${scope}}/${place}/CMakeFiles/${target}.dir/${name}.o")
        else()
            list(APPEND own_${scope} "${source}")
        endif()
    endforeach()

    if(type STREQUAL OBJECT_LIBRARY)
        set_property(TARGET ${target} PROPERTY SOURCES ${own_CPU} ${own_TOOLKIT} ${own_VARIANT})
        # Like its own objects, they go only to the targets that link it directly.
        set(direct "$<IN_LIST:${target},$<TARGET_PROPERTY:LINK_LIBRARIES>>")
        foreach(object IN LISTS borrowed_CPU borrowed_TOOLKIT)
            set_property(TARGET ${target} APPEND PROPERTY INTERFACE_SOURCES "$<${direct}:${object}>")
        endforeach()
    else()
        set_property(TARGET ${target} PROPERTY SOURCES
            ${own_VARIANT} ${own_TOOLKIT} ${own_CPU} ${borrowed_TOOLKIT} ${borrowed_CPU})
        set_property(TARGET ${target} PROPERTY LINKER_LANGUAGE C)
    endif()
endfunction()

cf_reuse_objects(cf_base)
cf_reuse_objects(cf_builder)
cf_reuse_objects(cf_kit)
cf_reuse_objects(cf_runtime)
