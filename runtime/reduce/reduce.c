#include "runtime/reduce/reduce.h"

#include <stdatomic.h>

#include "runtime/reduce/flavour.h"

#if defined(__x86_64__)

#include <cpuid.h>

/* MXCSR: all exceptions masked, round to nearest, subnormals kept. The low bits are only flags. */
enum {
    DEFAULT_MODES = 0x1f80,
    NOT_MODES = 0x3f
};

/* XCR0: the registers that the kernel saves. */
enum {
    SAVES_YMM = 0x06,
    SAVES_ZMM = 0xe6
};

static uint64_t get_modes(void)
{
    uint32_t mxcsr;

    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr;
}

static void set_modes(uint64_t modes)
{
    uint32_t mxcsr = (uint32_t)modes;

    __asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

bool cf_flavour_is_usable(cf_flavour flavour)
{
    unsigned eax, ebx, ecx, edx, saved;

    if (flavour != CF_FLAVOUR_AVX2 && flavour != CF_FLAVOUR_AVX512)
        return flavour == CF_FLAVOUR_PLAIN;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_F16C))
        return false;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has_all(ebx, bit_AVX2))
        return false;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (flavour == CF_FLAVOUR_AVX2)
        return has_all(saved, SAVES_YMM);
    return has_all(saved, SAVES_ZMM) && has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ);
}

#elif defined(__aarch64__)

/* FPCR */
enum {
    DEFAULT_MODES = 0,
    NOT_MODES = 0
};

static uint64_t get_modes(void)
{
    uint64_t fpcr;

    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return fpcr;
}

static void set_modes(uint64_t modes)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory");
}

bool cf_flavour_is_usable(cf_flavour flavour)
{
    return flavour == CF_FLAVOUR_PLAIN || flavour == CF_FLAVOUR_NEON;
}

#else
#error "the runtime needs x86_64 or aarch64"
#endif

static cf_loops *const loops[CF_FLAVOURS] = {
    [CF_FLAVOUR_PLAIN] = cf_reduce_plain,
#if defined(__x86_64__)
    [CF_FLAVOUR_AVX2] = cf_reduce_avx2,
    [CF_FLAVOUR_AVX512] = cf_reduce_avx512,
#else
    [CF_FLAVOUR_NEON] = cf_reduce_neon,
#endif
};

const char *cf_flavour_name(cf_flavour flavour)
{
    static const char *const names[CF_FLAVOURS] = {"plain", "neon", "avx2", "avx512"};

    return names[flavour];
}

/* Threads that get here together find and store the same answer. */
static cf_flavour best_flavour(void)
{
    static atomic_int known = CF_FLAVOURS;
    int flavour = atomic_load_explicit(&known, memory_order_relaxed);

    if (flavour == CF_FLAVOURS) {
        do
            flavour--;
        while (!cf_flavour_is_usable((cf_flavour)flavour));
        atomic_store_explicit(&known, flavour, memory_order_relaxed);
    }
    return (cf_flavour)flavour;
}

void cf_reduce_as(cf_flavour flavour, const cf_combine *combine)
{
    uint64_t modes = get_modes();
    bool unusual = (modes & ~(uint64_t)NOT_MODES) != DEFAULT_MODES;

    if (unusual)
        set_modes(DEFAULT_MODES);
    if (combine->redop == CF_PREMUL_SUM)
        cf_reduce_multiplying(loops[flavour], combine);
    else
        cf_reduce_converting(loops[flavour], combine);
    if (unusual)
        set_modes(modes);
}

void cf_reduce_arrays(const cf_combine *combine)
{
    cf_reduce_as(best_flavour(), combine);
}

const char *cf_reduce_flavour(void)
{
    return cf_flavour_name(best_flavour());
}
