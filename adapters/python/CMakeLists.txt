# The wheel `collforge` is the components `python` and `builder`, with its package as their prefix.
# Its entry points are those of pyproject.toml.
install(DIRECTORY collforge/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
    FILES_MATCHING PATTERN "*.py" PATTERN py.typed PATTERN __pycache__ EXCLUDE)
