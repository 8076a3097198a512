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

static void list_models(proa_ocr_options *options, const char **models[STAGE_COUNT]) {
    models[DETECTOR] = &options->detector;
    models[RECOGNIZER] = &options->recognizer;
    models[PAGE_CLASSIFIER] = &options->page_classifier;
    models[LINE_CLASSIFIER] = &options->line_classifier;
    models[UNWARPER] = &options->unwarper;
}

static proa_code choose_stages(proa_ocr_options *options, proa_ocr_family family,
                               proa_error *error) {
    const char **models[STAGE_COUNT];
    list_models(options, models);
    bool has_own = is_own(options->detector) || is_own(options->recognizer), uses_default = false;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const char **model = models[stage];
        if (!*model && !has_own && stage != UNWARPER) *model = "default";
        if (!is_own(*model) && !is_default(*model)) *model = NULL;
        uses_default |= is_default(*model);
    }
    if (uses_default || (!family.size && !family.language)) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT,
                     "a size or a language chooses among the default models, and none is used");
}

proa_code proa_hub_create_ocr(proa_ocr_options *options, proa_ocr_family family,
                              proa_hub_interrupt interrupt, proa_ocr **out_ocr, proa_error *error) {
    repository defaults[STAGE_COUNT];
    PROA_TRY(choose_stages(options, family, error));
    PROA_TRY(name_defaults(family, defaults, error));

    proa_ocr_options local = *options;
    const char **models[STAGE_COUNT];
    list_models(&local, models);
    char *paths[STAGE_COUNT] = {0};
    proa_code code = PROA_OK;
    for (int stage = 0; !code && stage < STAGE_COUNT; stage++) {
        if (is_default(*models[stage]))
            code = locate_default(defaults[stage], interrupt, &paths[stage], error);
        else if (*models[stage])
            code = proa_hub_locate(*models[stage], interrupt, &paths[stage], error);
        *models[stage] = paths[stage];
    }
    if (!code) code = proa_ocr_create(&local, out_ocr, error);
    for (int stage = 0; stage < STAGE_COUNT; stage++) free(paths[stage]);
    return code;
}
