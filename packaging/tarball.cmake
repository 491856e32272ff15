# Packs a tarball again: CPack's has the user as its owner, and the file system's order.
cmake_policy(VERSION 3.25)

# Later versions of CPack leave theirs among the staged files.
file(REMOVE "${CPACK_PACKAGE_FILES}")
cf_settle("${CPACK_TOPLEVEL_DIRECTORY}/settled.tar")
cf_gzip("${CPACK_TOPLEVEL_DIRECTORY}/settled.tar" "${CPACK_PACKAGE_FILES}" 6)
