# The date of all that is in a package, in seconds since 1970: SOURCE_DATE_EPOCH, else that of the
# commit in `source`, else the one that a source tarball or `git archive` left there.
function(cf_source_date source result)
    set(date "$ENV{SOURCE_DATE_EPOCH}")
    if(NOT date MATCHES "^[0-9]*$" OR date GREATER 4294967295)
        message(FATAL_ERROR "SOURCE_DATE_EPOCH is \"${date}\": expected seconds since 1970")
    endif()
    if(date STREQUAL "" AND EXISTS "${source}/.git")
        execute_process(COMMAND git -c log.showSignature=false log -1 --format=%ct
            WORKING_DIRECTORY "${source}" OUTPUT_VARIABLE date OUTPUT_STRIP_TRAILING_WHITESPACE
            ERROR_QUIET)
    endif()
    if(date STREQUAL "" AND EXISTS "${source}/packaging/source-date")
        file(STRINGS "${source}/packaging/source-date" date REGEX "^[0-9]+$" LIMIT_COUNT 1)
    endif()
    if(date STREQUAL "")
        set(date 946684800) # 2000-01-01
    endif()
    set(${result} ${date} PARENT_SCOPE)
endfunction()
