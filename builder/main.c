#include "builder/cli.h"

int main(int argc, char **argv)
{
    return cf_cli_main((const char *const *)argv + (argc > 0));
}
