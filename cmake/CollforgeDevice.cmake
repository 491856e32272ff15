# Compiles an op's kernels into its fatbin. CMake's CUDA language is not used: it has its own
# rules about targets, and compiles all of a file's targets in one step.
include_guard(GLOBAL)

# Makes the target NAME-fatbin, which writes FOLDER/NAME.fatbin. Reads the plan's variables,
# CF_BUILDER and CF_PUBLIC_INCLUDE_DIRS.
#
# Each architecture is one step from source to PTX, and each cubin one step from that PTX, so a
# cubin and the PTX of one architecture share the slow half of the work.
function(cf_add_fatbin name folder)
    set(op CF_OP_${name})
    set(work "${CMAKE_CURRENT_BINARY_DIR}/${name}.device")
    set(nvcc "${CF_NVCC}" -ccbin "${CF_HOST_COMPILER}" -std=c++17 -Wno-deprecated-gpu-targets)
    if(COLLFORGE_WERROR)
        list(APPEND nvcc -Werror all-warnings -Wreorder -Wdefault-stream-launch
            -Xcompiler -Wall,-Wextra,-Werror)
    endif()
    list(APPEND nvcc ${${op}_CUDA_FLAGS})
    set(includes "${${op}_FOLDER}/include" ${CF_PUBLIC_INCLUDE_DIRS})
    list(TRANSFORM includes PREPEND -I)

    set(stamp "${work}/toolkit.stamp")
    string(SHA256 identity "${CF_TOOLKIT_IDENTITY}")
    file(CONFIGURE OUTPUT "${stamp}" CONTENT "${identity}\n")
    file(MAKE_DIRECTORY "${folder}")
    get_property(pools GLOBAL PROPERTY JOB_POOLS)
    set(options VERBATIM)
    if(pools MATCHES "collforge_device=")
        list(APPEND options JOB_POOL collforge_device)
    endif()

    set(architectures ${${op}_TARGETS})
    list(TRANSFORM architectures REPLACE "^.*_" "")
    list(REMOVE_DUPLICATES architectures)
    foreach(arch IN LISTS architectures)
        set(ptx "${work}/compute_${arch}.ptx")
        # nvcc does not escape spaces in the name of a dependency file's target, hence -MT.
        add_custom_command(OUTPUT "${ptx}"
            COMMAND ${nvcc} ${includes} -ptx "-gencode=arch=compute_${arch},code=compute_${arch}"
                -MD -MF "${ptx}.d" -MT ${name}.device/compute_${arch}.ptx
                "${${op}_KERNELS}" -o "${ptx}"
            COMMAND "${CF_BUILDER}" cmake-check --op ${name} "${ptx}"
            DEPENDS "${${op}_KERNELS}" "${stamp}" DEPFILE "${ptx}.d"
            COMMENT "Compiling ${name} for compute_${arch}" ${options})
    endforeach()

    set(files "")
    set(images "")
    foreach(target IN LISTS ${op}_TARGETS)
        string(REGEX REPLACE "^.*_" "" arch ${target})
        set(ptx "${work}/compute_${arch}.ptx")
        if(target MATCHES "^compute_")
            list(APPEND files "${ptx}")
            list(APPEND images "--image3=kind=ptx,sm=${arch},file=compute_${arch}.ptx")
            continue()
        endif()
        set(cubin "${work}/${target}.cubin")
        add_custom_command(OUTPUT "${cubin}"
            COMMAND ${nvcc} -cubin "-gencode=arch=compute_${arch},code=${target}" "${ptx}"
                -o "${cubin}"
            COMMAND "${CF_BUILDER}" cmake-check "${cubin}"
            DEPENDS "${ptx}" COMMENT "Assembling ${name} for ${target}" ${options})
        list(APPEND files "${cubin}")
        list(APPEND images "--image3=kind=elf,sm=${arch},file=${target}.cubin")
    endforeach()

    # Each toolkit's default codec is the one that its oldest driver reads.
    set(fatbin "${folder}/${name}.fatbin")
    list(JOIN ${op}_TARGETS " " targets)
    add_custom_command(OUTPUT "${fatbin}"
        COMMAND "${CF_FATBINARY}" "--create=${fatbin}" -64 -compress-all ${images}
        COMMAND "${CF_BUILDER}" cmake-check --archs "${targets}" "${fatbin}"
        DEPENDS ${files} WORKING_DIRECTORY "${work}"
        COMMENT "Merging ${name}.fatbin: ${targets}" VERBATIM)
    add_custom_target(${name}-fatbin ALL DEPENDS "${fatbin}")
endfunction()
