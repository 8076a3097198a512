#include "pictures.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char png[] = ".png";

static bool is_png_name(const char *path) {
    return strlen(path) > strlen(png) && !strcasecmp(path + strlen(path) - strlen(png), png);
}

status check_picture(const arguments *args, const document_list *list) {
    const char *picture = args->picture;
    if (!picture) return DONE;
    if (is_png_name(picture) && list->count > 1)
        return MISUSE("for several files, --draw takes a folder, not '%s'", picture);
    if (list->count == 1 && proa_is_same_file(picture, list->files->path))
        return MISUSE("--draw would overwrite the input '%s'", picture);
    return DONE;
}

static char *picture_path(const char *given, const document_file *file, int number, int count) {
    if (!is_png_name(given)) return new_text("%s/%s-%d%s", given, file->name, number, png);
    if (count == 1) return new_text("%s", given);
    return new_text("%.*s-%d%s", (int)(strlen(given) - strlen(png)), given, number, png);
}

proa_code save_picture(const arguments *args, const document_file *file, int number, int page_count,
                       const proa_image *image, proa_error *error) {
    char *path = picture_path(args->picture, file, number, page_count);
    proa_code code = make_folder_for(path, error);
    if (!code) code = proa_image_write_png(image, path, error);
    free(path);
    return code;
}
