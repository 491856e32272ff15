#include "builder/archs/list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/cuda_table.h"
#include "base/text.h"

#define SPACES " \t\r\n\v\f"
#define SEPARATORS ";," SPACES
#define WRAPPING "\"'[](){}\\"
#define DIGITS "0123456789"

enum {
    CUBIN = 1 << CF_TARGET_CUBIN,
    PTX = 1 << CF_TARGET_PTX
};

/* As PyTorch expands them. */
static const struct family {
    const char *name;
    unsigned ccs[4];
    bool ptx; /* for the last CC */
} families[] = {
    {"Kepler", {35}, true},
    {"Kepler+Tesla", {37}, false},
    {"Maxwell", {50, 52}, true},
    {"Maxwell+Tegra", {53}, false},
    {"Pascal", {60, 61}, true},
    {"Volta", {70}, true},
    {"Volta+Tegra", {72}, false},
    {"Turing", {75}, true},
    {"Ampere", {80, 86}, true},
    {"Ampere+Tegra", {87}, false},
    {"Ada", {89}, true},
    {"Hopper", {90}, true},
    {"Blackwell", {100, 103, 120, 121}, true},
    {"Blackwell+Tegra", {110}, false},
    {"Rubin", {107}, true},
};

/* A run of text between separators. */
struct word {
    const char *begin; /* as typed */
    const char *end;
    const char *text; /* in lower case, without quotes, brackets, spaces and "cuda_arch=" */
};

struct parser {
    struct cf_arena *arena;
    const struct cf_target_set *toolkit;
    struct cf_arch_list *list;
};

static bool strip_prefix(const char **text, const char *prefix)
{
    bool found = cf_starts_with(*text, prefix);

    *text += found ? strlen(prefix) : 0;
    return found;
}

/* Spaces around a plus sign do not end a word. */
static const char *end_of_word(const char *at)
{
    for (;;) {
        const char *end = at + strcspn(at, SEPARATORS);
        const char *next = end + strspn(end, SPACES);

        if (next == end || (*next != '+' && (end[-1] != '+' || !isalpha((unsigned char)*next))))
            return end;
        at = next;
    }
}

static const char *normalise(struct cf_arena *arena, const char *begin, const char *end)
{
    char *copy = cf_arena_alloc(arena, (size_t)(end - begin) + 1);
    const char *text = copy;

    for (; begin < end; begin++)
        if (!strchr(WRAPPING SPACES, *begin))
            *copy++ = (char)tolower((unsigned char)*begin);
    strip_prefix(&text, "cuda_arch=");
    return strcmp(text, "compute_cap") == 0 ? "" : text;
}

/* The first word from `at` on. At the end of the list its text is empty. */
static struct word word_at(struct cf_arena *arena, const char *at)
{
    struct word word = {at, at, ""};

    while (!*word.text) {
        word.begin = word.end + strspn(word.end, SEPARATORS);
        if (!*word.begin)
            break;
        word.end = end_of_word(word.begin);
        word.text = normalise(arena, word.begin, word.end);
    }
    return word;
}

bool cf_arch_list_is_empty(struct cf_arena *arena, const char *text)
{
    return !text || !*word_at(arena, text).text;
}

static void add(struct parser *parser, unsigned kinds, unsigned cc, char suffix)
{
    if (kinds & CUBIN)
        cf_target_set_add(&parser->list->targets, (struct cf_target){CF_TARGET_CUBIN, cc, suffix});
    if (kinds & PTX)
        cf_target_set_add(&parser->list->targets, (struct cf_target){CF_TARGET_PTX, cc, suffix});
}

static void add_all(struct parser *parser, bool majors_only)
{
    unsigned newest_major = 0;

    for (size_t i = 0; i < parser->toolkit->count; i++) {
        struct cf_target cubin = parser->toolkit->items[i];

        if (!cubin.suffix && (!majors_only || i == 0 || cubin.cc % 10 == 0))
            add(parser, CUBIN, cubin.cc, '\0');
        if (cubin.cc % 10 == 0)
            newest_major = cubin.cc;
    }
    if (newest_major)
        add(parser, PTX, newest_major, '\0');
}

static void add_family(struct parser *parser, const struct family *family, bool plus_ptx)
{
    unsigned last = 0;

    for (size_t i = 0; i < CF_COUNT_OF(family->ccs) && family->ccs[i]; i++) {
        last = family->ccs[i];
        add(parser, CUBIN, last, '\0');
    }
    if (family->ptx || plus_ptx)
        add(parser, PTX, last, '\0');
}

static cf_status parse_name(struct parser *parser, const char *text, bool plus_ptx)
{
    struct cf_strings names = cf_strings_split(parser->arena, "all all-major native", " ");

    if (strcmp(text, "all") == 0 || strcmp(text, "all-major") == 0) {
        add_all(parser, strcmp(text, "all") != 0);
        return CF_OK;
    }
    if (strcmp(text, "native") == 0 && !plus_ptx) {
        parser->list->native = true;
        return CF_OK;
    }
    for (size_t i = 0; i < CF_COUNT_OF(families); i++) {
        if (strcasecmp(text, families[i].name) == 0) {
            add_family(parser, &families[i], plus_ptx);
            return CF_OK;
        }
        cf_strings_add(parser->arena, &names, families[i].name);
    }
    return cf_fail(CF_ERROR_ARGUMENT,
                   "is not understood: the nearest name is %s, and a compute capability looks like "
                   "8.6, 9.0a or 8.6+PTX",
                   cf_strings_nearest(&names, text));
}

static bool is_known(const struct parser *parser, unsigned cc, char suffix)
{
    struct cf_target cubin = {CF_TARGET_CUBIN, cc, suffix};

    return cf_target_first_cuda(cubin) || cf_target_set_has(parser->toolkit, cubin);
}

static unsigned nearest_known(const struct parser *parser, unsigned cc)
{
    enum {
        CC_LIMIT = 1000,
        OTHER_MAJOR = 10
    };
    unsigned nearest = 0;
    unsigned least = UINT32_MAX;

    for (unsigned known = 1; known < CC_LIMIT; known++) {
        unsigned distance = known > cc ? known - cc : cc - known;

        distance += known / 10 == cc / 10 ? 0 : OTHER_MAJOR;
        if (distance <= least && is_known(parser, known, '\0')) {
            nearest = known;
            least = distance;
        }
    }
    return nearest;
}

static cf_status no_such_cc(const struct parser *parser, unsigned cc, char suffix)
{
    unsigned nearest = nearest_known(parser, cc);
    char other = suffix == 'a' ? 'f' : 'a';

    if (suffix && !is_known(parser, nearest, suffix))
        suffix = (char)(is_known(parser, nearest, other) ? other : '\0');
    return cf_fail(CF_ERROR_ARGUMENT, "is not a compute capability; the nearest is %u.%u%.1s",
                   CF_CC_PARTS(nearest), &suffix);
}

/*
 * Reads "86", "8.6" or "9.0a", then "-real" or "-virtual". `kinds` holds what a prefix asked for,
 * or 0, and gets what the whole spelling means.
 */
static cf_status parse_cc(const struct parser *parser, const char *text, unsigned *kinds,
                          struct cf_target *target)
{
    size_t digits = strspn(text, DIGITS);
    unsigned number = digits <= 3 ? (unsigned)strtoul(text, NULL, 10) : 999;
    const char *rest = text + digits;
    bool dotted = rest[0] == '.' && isdigit((unsigned char)rest[1]);
    bool prefixed = *kinds != 0;

    target->cc = dotted ? number * 10 + (unsigned)(rest[1] - '0') : number;
    rest += dotted ? 2 : 0;
    target->suffix = (char)(isalpha((unsigned char)*rest) ? *rest++ : '\0');
    if (!prefixed && strip_prefix(&rest, "-virtual"))
        *kinds = PTX;
    else if (!prefixed)
        *kinds = strip_prefix(&rest, "-real") || dotted ? CUBIN : CUBIN | PTX;
    if (!*rest && text[0] != '0' && is_known(parser, target->cc, target->suffix))
        return CF_OK;
    if (!dotted && is_known(parser, number * 10, '\0'))
        target->cc = number * 10;
    return no_such_cc(parser, target->cc, target->suffix);
}

static unsigned strip_kind(const char **text)
{
    static const struct {
        const char *prefix;
        unsigned kinds;
    } prefixes[] = {{"sm_", CUBIN}, {"sm", CUBIN},     {"cc_", CUBIN},
                    {"cc", CUBIN},  {"compute_", PTX}, {"compute", PTX}};

    for (size_t i = 0; i < CF_COUNT_OF(prefixes); i++)
        if (strip_prefix(text, prefixes[i].prefix))
            return prefixes[i].kinds;
    return 0;
}

static cf_status parse_item(struct parser *parser, const char *text)
{
    bool plus_ptx = cf_ends_with(text, "+ptx");
    struct cf_target target;

    if (plus_ptx)
        text = cf_copy(parser->arena, text, strlen(text) - strlen("+ptx"));

    const char *number = text;
    unsigned kinds = strip_kind(&number);

    if (!isdigit((unsigned char)*number))
        return parse_name(parser, text, plus_ptx);

    cf_status status = parse_cc(parser, number, &kinds, &target);

    if (status == CF_OK)
        add(parser, kinds | (plus_ptx ? PTX : 0), target.cc, target.suffix);
    return status;
}

static bool is_code(const char *text)
{
    return cf_starts_with(text, "sm_") || cf_starts_with(text, "compute_") ||
           cf_starts_with(text, "lto_");
}

static bool is_gencode_part(const char *text)
{
    return cf_starts_with(text, "arch=") || cf_starts_with(text, "code=");
}

struct gencode {
    const char *arch;
    struct cf_strings codes;
    bool open; /* within the brackets or quotes that nvcc needs around several codes */
};

static bool opens_list(struct word word)
{
    const char *value = word.end;

    while (value > word.begin && value[-1] != '=')
        value--;
    return value < word.end && strchr(WRAPPING, *value);
}

/* Takes `word` if it is a part that the flag still lacks. */
static bool take_part(struct cf_arena *arena, struct word word, bool after_comma,
                      struct gencode *flag)
{
    const char *text = word.text;

    if (flag->codes.count && !after_comma)
        return false;
    if (!flag->arch && strip_prefix(&text, "arch=")) {
        flag->arch = text;
        return true;
    }
    if (flag->codes.count ? !flag->open || !is_code(text) : !strip_prefix(&text, "code="))
        return false;
    flag->open = (flag->codes.count || opens_list(word)) && !strchr(WRAPPING, word.end[-1]);
    if (*text)
        cf_strings_add(arena, &flag->codes, text);
    return true;
}

/* Gathers the words of a -gencode flag, and stretches `item` over them. */
static struct gencode gather_gencode(struct cf_arena *arena, const char *first, struct word *item)
{
    struct gencode flag = {0};

    if (*first && !take_part(arena, (struct word){item->begin, item->end, first}, false, &flag))
        return flag;
    for (;;) {
        struct word next = word_at(arena, item->end);

        if (!take_part(arena, next, *item->end == ',', &flag))
            return flag;
        item->end = next.end;
    }
}

static cf_status not_a_gencode(void)
{
    return cf_fail(CF_ERROR_ARGUMENT, "is not understood: expected a flag such as -gencode "
                                      "arch=compute_80,code=[sm_80,compute_80]");
}

/* Reads "sm_90a" or "compute_90". */
static cf_status parse_code(const struct parser *parser, const char *text, struct cf_target *target)
{
    unsigned kinds = is_code(text) ? strip_kind(&text) : 0;

    if (!kinds || !isdigit((unsigned char)*text))
        return not_a_gencode();
    target->kind = kinds == PTX ? CF_TARGET_PTX : CF_TARGET_CUBIN;
    return parse_cc(parser, text, &kinds, target);
}

/* What nvcc and ptxas accept. Undocumented in part; the tests hold this against nvcc. */
static bool compiles_to(struct cf_target arch, struct cf_target code)
{
    if (code.kind == CF_TARGET_PTX || arch.suffix == 'a')
        return code.cc == arch.cc && code.suffix == arch.suffix;
    if (code.cc < arch.cc)
        return false;
    if (arch.suffix == 'f')
        return cf_target_runs_on(arch, code.cc);
    return code.suffix != 'f' || code.cc / 10 == arch.cc / 10;
}

/* From an "f" arch, nvcc makes "f" cubins of plain ones. */
static cf_status apply_arch(struct cf_target arch, struct cf_target *code)
{
    struct cf_target fitting = {CF_TARGET_PTX, code->cc, code->suffix};
    char names[3][CF_TARGET_NAME_MAX];

    if (!compiles_to(arch, *code))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "is refused by nvcc, which cannot make %s from %s: use arch=%s for it",
                       cf_target_name(*code, names[0]), cf_target_name(arch, names[1]),
                       cf_target_name(fitting, names[2]));
    if (arch.suffix == 'f' && !code->suffix)
        code->suffix = 'f';
    return CF_OK;
}

static cf_status parse_gencode(struct parser *parser, const char *first, struct word *item)
{
    struct gencode flag = gather_gencode(parser->arena, first, item);
    struct cf_target arch = {0};

    if (flag.codes.count == 0 || (flag.arch && !cf_starts_with(flag.arch, "compute_")))
        return not_a_gencode();

    cf_status status = flag.arch ? parse_code(parser, flag.arch, &arch) : CF_OK;

    for (size_t i = 0; status == CF_OK && i < flag.codes.count; i++) {
        struct cf_target code = {0};

        status = parse_code(parser, flag.codes.items[i], &code);
        if (status == CF_OK && flag.arch)
            status = apply_arch(arch, &code);
        if (status == CF_OK)
            cf_target_set_add(&parser->list->targets, code);
    }
    return status;
}

static cf_status parse_word(struct parser *parser, struct word *item)
{
    const char *text = item->text;

    if (strip_prefix(&text, "-gencode") || strip_prefix(&text, "--generate-code")) {
        strip_prefix(&text, "=");
        return parse_gencode(parser, text, item);
    }
    return is_gencode_part(text) ? parse_gencode(parser, text, item) : parse_item(parser, text);
}

cf_status cf_arch_list_parse(struct cf_arena *arena, const char *text,
                             const struct cf_target_set *toolkit, struct cf_arch_list *list)
{
    enum {
        QUOTED_MAX = 400 /* leaves room in the message for the cause */
    };
    struct parser parser = {arena, toolkit, list};

    *list = (struct cf_arch_list){0};
    for (struct word item = word_at(arena, text); *item.text; item = word_at(arena, item.end)) {
        cf_status status = parse_word(&parser, &item);
        ptrdiff_t length = item.end - item.begin;

        if (status != CF_OK)
            return cf_fail(status, "\"%.*s\" %s", length < QUOTED_MAX ? (int)length : QUOTED_MAX,
                           item.begin, cf_last_error());
    }
    return CF_OK;
}
