/* Takes steps: "gpu" and "none" join the job, and any other word is a library to open. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <collforge.h>

static void join(int device)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *comm;

    config.device = device;
    if (cf_comm_init_env(&config, &comm) != CF_OK) {
        printf("failed %s\n", cf_last_error());
        return;
    }
    printf("joined %s\n", cf_comm_device(comm) == CF_DEVICE_NONE ? "without" : "with");
    cf_comm_destroy(comm);
}

static void print_mapped(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];

    if (!maps)
        return;
    while (fgets(line, sizeof line, maps))
        if (strstr(line, " r-xp ") && (strstr(line, "/libcuda.so") || strstr(line, "/libnvidia-")))
            printf("mapped %s", strchr(line, '/'));
    fclose(maps);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "gpu") == 0)
            join(CF_DEVICE_AUTO);
        else if (strcmp(argv[i], "none") == 0)
            join(CF_DEVICE_NONE);
        else if (!dlopen(argv[i], RTLD_NOW)) /* NOLINT(clang-analyzer-optin.taint.GenericTaint) */
            printf("failed %s\n", dlerror());
    }
    print_mapped();
    return 0;
}
