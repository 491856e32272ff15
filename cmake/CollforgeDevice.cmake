# Compiles an op's kernels into its fatbin. CMake's CUDA language is not used: it has its own
# rules about targets, and compiles all of a file's targets in one step.
include_guard(GLOBAL)

set(CMAKE_CUDA_COMPILER_LAUNCHER "$ENV{CMAKE_CUDA_COMPILER_LAUNCHER}" CACHE STRING
    "A program to put in front of nvcc, such as ccache")

# One step from an op's source to `file`, PTX or a cubin. Uses the variables of cf_add_fatbin().
function(cf_compile_kernels file arch target)
    cmake_path(GET file FILENAME leaf)
    string(REGEX REPLACE "^.*\\." "-" mode "${leaf}")
    if(CMAKE_CUDA_COMPILER_LAUNCHER)
        list(PREPEND mode -c) # nvcc needs none, but ccache takes a command without it for linking
    endif()
    # nvcc does not escape spaces in the name of a dependency file's target, hence -MT. The
    # output is relative because sccache's key holds its path.
    add_custom_command(OUTPUT "${file}"
        COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${nvcc} ${includes} ${mode}
            "-gencode=arch=compute_${arch},code=${target}"
            -MD -MF "${file}.d" -MT ${name}.device/${leaf} "${${op}_KERNELS}"
            -o ${name}.device/${leaf}
        COMMAND "${CF_BUILDER}" cmake-check --op ${name} "${file}"
        DEPENDS "${${op}_KERNELS}" "${stamp}" DEPFILE "${file}.d"
        COMMENT "Compiling ${name} for ${target}" ${options})
endfunction()

# Makes the target NAME-fatbin, which writes FOLDER/NAME.fatbin. Reads the plan's variables,
# CF_BUILDER and CF_PUBLIC_INCLUDE_DIRS.
#
# Each architecture is one step from source to PTX, and each cubin one step from that PTX, so a
# cubin and the PTX of one architecture share the slow half of the work. Launchers cache no step
# that starts from PTX, so with one each cubin comes from the source, and has the same bytes.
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
    # For __FILE__, as in assert(); nvcc hands it to a shell. It would keep a launcher from sharing
    # the built-in ops between checkouts.
    if(NOT CMAKE_CUDA_COMPILER_LAUNCHER OR NOT name IN_LIST CF_BUILTIN_OPS)
        list(APPEND includes -Xcompiler "\"-fmacro-prefix-map=${${op}_FOLDER}=${name}\"")
    endif()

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
    if(CMAKE_CUDA_COMPILER_LAUNCHER)
        list(FILTER architectures INCLUDE REGEX "^compute_")
    endif()
    list(TRANSFORM architectures REPLACE "^.*_" "")
    list(REMOVE_DUPLICATES architectures)
    foreach(arch IN LISTS architectures)
        cf_compile_kernels("${work}/compute_${arch}.ptx" ${arch} compute_${arch})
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
        if(CMAKE_CUDA_COMPILER_LAUNCHER)
            cf_compile_kernels("${cubin}" ${arch} ${target})
        else()
            add_custom_command(OUTPUT "${cubin}"
                COMMAND ${nvcc} -cubin "-gencode=arch=compute_${arch},code=${target}" "${ptx}"
                    -o "${cubin}"
                COMMAND "${CF_BUILDER}" cmake-check "${cubin}"
                DEPENDS "${ptx}" COMMENT "Assembling ${name} for ${target}" ${options})
        endif()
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
