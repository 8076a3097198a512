#include "hub/ocr.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DETECTOR, RECOGNIZER, PAGE_CLASSIFIER, LINE_CLASSIFIER, UNWARPER, STAGE_COUNT };

/* The languages of each recognizer, by ISO 639 code and by PaddleOCR's own names. PP-OCRv6 reads
 * those with no prefix. */
static const struct script {
    const char *prefix, *languages;
    bool is_too_much_for_tiny;
} scripts[] = {
    {NULL, "ch chinese_cht zh en af az bs ca cs cy da de es et eu fi fr french ga german gl hr hu "
           "id is it ku la lb lt lv mi ms mt nl no oc pl pt qu rm ro rs_latin sk sl sq sv sw tl tr "
           "uz vi"},
    {NULL, "japan ja", true},
    {"arabic", "arabic ar bal fa ps sd ug ur"},
    {"cyrillic", "cyrillic abq ady ava ba bg bua che cv dar inh kaa kbd kk kv ky lbe lez mhr mk mn "
                 "mo os rs_cyrillic sah tab tg tt tyv udm xal"},
    {"devanagari", "devanagari ang bgc bh bho gom hi mah mai mr ne new sa sck"},
    {"el", "el"},
    {"eslav", "eslav be ru uk"},
    {"korean", "korean ko"},
    {"latin", "latin pi"},
    {"ta", "ta"},
    {"te", "te"},
    {"th", "th"},
};

static bool is_listed(const char *word, const char *words) {
    for (size_t length; (length = strcspn(words, " ")); words += length + !!words[length])
        if (strlen(word) == length && !strncasecmp(word, words, length)) return true;
    return false;
}

static const struct script *script_of(const char *language, proa_error *error) {
    for (int i = 0; i < PROA_COUNT(scripts); i++)
        if (is_listed(language, scripts[i].languages)) return &scripts[i];
    proa_fail(error, PROA_BAD_ARGUMENT, "there is no model for the language '%s'; there are",
              language);
    for (int i = 0; i < PROA_COUNT(scripts); i++) proa_append(error, " %s", scripts[i].languages);
    return NULL;
}

typedef char repository[64];

static proa_code name_defaults(proa_ocr_family family, repository names[STAGE_COUNT],
                               proa_error *error) {
    const char *size = family.size ? family.size : "small";
    bool is_tiny = !strcmp(size, "tiny"), is_medium = !strcmp(size, "medium");
    if (!is_tiny && !is_medium && strcmp(size, "small") != 0)
        return proa_fail(error, PROA_BAD_ARGUMENT, "the size is tiny, small or medium, not '%s'",
                         size);
    const struct script *script = family.language ? script_of(family.language, error) : scripts;
    if (!script) return PROA_BAD_ARGUMENT;
    if (is_tiny && script->is_too_much_for_tiny)
        return proa_fail(error, PROA_BAD_ARGUMENT, "the tiny models cannot read '%s'",
                         family.language);

#define NAME(stage, ...) snprintf(names[stage], sizeof *names, "hf:PaddlePaddle/" __VA_ARGS__)
    if (script->prefix) {
        NAME(DETECTOR, "PP-OCRv5_%s_det", is_medium ? "server" : "mobile");
        NAME(RECOGNIZER, "%s_PP-OCRv5_mobile_rec", script->prefix);
    } else {
        NAME(DETECTOR, "PP-OCRv6_%s_det", size);
        NAME(RECOGNIZER, "PP-OCRv6_%s_rec", size);
    }
    NAME(PAGE_CLASSIFIER, "PP-LCNet_x1_0_doc_ori");
    NAME(LINE_CLASSIFIER, "PP-LCNet_%s_textline_ori", is_medium ? "x1_0" : "x0_25");
    NAME(UNWARPER, "UVDoc");
    return PROA_OK;
}

static bool is_default(const char *model) {
    return model && !strcmp(model, "default");
}

static bool is_own(const char *model) {
    return model && !is_default(model) && strcmp(model, "none") != 0;
}

static proa_code locate_default(const char *name, proa_hub_interrupt interrupt, char **out_path,
                                proa_error *error) {
    proa_code code = proa_hub_locate(name, interrupt, out_path, error);
    if (code != PROA_IO_ERROR) return code;
    return proa_append(error,
                       "\nThe default OCR models are downloaded once, on first use. To do without "
                       "that, give model folders: --det DIR --rec DIR to the command, or det= and "
                       "rec= to proa.OCR. A copy of a cache works too, named by PROA_CACHE.");
}

/* Leaves a path NULL for a stage that is not to run. */
static proa_code locate_models(const char *given[STAGE_COUNT], proa_ocr_family family,
                               proa_hub_interrupt interrupt, char *paths[STAGE_COUNT],
                               proa_error *error) {
    bool has_own = is_own(given[DETECTOR]) || is_own(given[RECOGNIZER]), uses_default = false;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        if (!given[stage] && !has_own && stage != UNWARPER) given[stage] = "default";
        uses_default |= is_default(given[stage]);
    }
    if (!uses_default && (family.size || family.language))
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "a size or a language chooses among the default models, and none is used");
    repository defaults[STAGE_COUNT];
    PROA_TRY(name_defaults(family, defaults, error));
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        if (is_default(given[stage]))
            PROA_TRY(locate_default(defaults[stage], interrupt, &paths[stage], error));
        else if (is_own(given[stage]))
            PROA_TRY(proa_hub_locate(given[stage], interrupt, &paths[stage], error));
    }
    return PROA_OK;
}

proa_code proa_hub_create_ocr(const proa_ocr_options *options, proa_ocr_family family,
                              proa_hub_interrupt interrupt, proa_ocr **out_ocr, proa_error *error) {
    const char *given[] = {options->detector, options->recognizer, options->page_classifier,
                           options->line_classifier, options->unwarper};
    char *paths[STAGE_COUNT] = {0};
    proa_code code = locate_models(given, family, interrupt, paths, error);
    proa_ocr_options local = *options;
    local.detector = paths[DETECTOR];
    local.recognizer = paths[RECOGNIZER];
    local.page_classifier = paths[PAGE_CLASSIFIER];
    local.line_classifier = paths[LINE_CLASSIFIER];
    local.unwarper = paths[UNWARPER];
    if (!code) code = proa_ocr_create(&local, out_ocr, error);
    for (int stage = 0; stage < STAGE_COUNT; stage++) free(paths[stage]);
    return code;
}
