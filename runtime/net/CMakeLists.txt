if(COLLFORGE_USE_IB)
    add_subdirectory(verbs)
endif()
