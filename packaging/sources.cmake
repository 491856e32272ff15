# Included when installing. The source tarball and the builder hold the same files, so an installed
# builder makes the same tarball as the checkout that it came from.
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/date.cmake")

# Git is not asked, since a tree without it must give the same list.
function(cf_source_files source result)
    set(files "")
    foreach(name IN ITEMS .ci .clang-format .clang-tidy .gitattributes .github .gitignore
            CMakeLists.txt CMakePresets.json LICENSE README.md VERSION pyproject.toml
            adapters base bench builder ci cmake docs examples ops packaging runtime tests tools)
        if(IS_DIRECTORY "${source}/${name}")
            string(REGEX REPLACE "([][*?])" "[\\1]" literal "${source}/${name}")
            file(GLOB_RECURSE found FOLLOW_SYMLINKS RELATIVE "${source}" "${literal}/*")
            list(APPEND files ${found})
        elseif(EXISTS "${source}/${name}")
            list(APPEND files ${name})
        endif()
    endforeach()
    list(FILTER files EXCLUDE REGEX "/\\.|/__pycache__/|~$")

    # Nor what someone has built in there.
    set(marks ${files})
    list(FILTER marks INCLUDE REGEX "/(CMakeCache\\.txt|SHA256SUMS|pyvenv\\.cfg)$")
    foreach(mark IN LISTS marks)
        cmake_path(GET mark PARENT_PATH folder)
        string(REGEX REPLACE "[^A-Za-z0-9/]" "." folder "${folder}")
        list(FILTER files EXCLUDE REGEX "^${folder}/")
    endforeach()
    set(${result} "${files}" PARENT_SCOPE)
endfunction()

# A script is executable whatever its mode here, which depends on how the tree was unpacked.
function(cf_install_sources source destination)
    cf_source_files("${source}" files)
    foreach(file IN LISTS files)
        file(REAL_PATH "${source}/${file}" path)
        if(NOT EXISTS "${path}")
            continue()
        endif()
        file(READ "${path}" start LIMIT 4 HEX)
        set(type FILE)
        if(start MATCHES "^(7f454c46|50ed55ba|213c6172)") # ELF, a fatbin or a static library
            continue()
        elseif(start MATCHES "^2321") # "#!"
            set(type PROGRAM)
        endif()
        cmake_path(GET file PARENT_PATH folder)
        cmake_path(GET file FILENAME name)
        file(INSTALL "${path}" DESTINATION "${destination}/${folder}" RENAME "${name}" TYPE ${type}
            MESSAGE_NEVER)
    endforeach()
    cf_source_date("${source}" date)
    file(WRITE "$ENV{DESTDIR}${destination}/packaging/source-date" "${date}\n")
    set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
