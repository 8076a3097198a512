/* Prints the text on each page of an image or a PDF. */
#include <proa/ocr.h>
#include <stdio.h>

static proa_code print_page(proa_ocr *ocr, proa_document *document, int index, proa_error *error) {
    proa_image image;
    proa_ocr_page *page = NULL;
    proa_code code = proa_document_read_page(document, index, &image, error);
    if (!code) code = proa_ocr_read(ocr, &image, NULL, &page, error);
    if (!code) puts(page->text);
    proa_ocr_page_free(page);
    proa_image_free(&image);
    return code;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: read_pages DETECTOR RECOGNIZER FILE\n", stderr);
        return 2;
    }
    proa_ocr_options options = PROA_OCR_OPTIONS_INIT;
    options.detector = argv[1];
    options.recognizer = argv[2];

    proa_error error;
    proa_ocr *ocr = NULL;
    proa_document *document = NULL;
    proa_code code = proa_ocr_create(&options, &ocr, &error);
    if (!code) code = proa_document_open(argv[3], NULL, &document, &error);
    for (int i = 0; !code && i < proa_document_page_count(document); i++)
        code = print_page(ocr, document, i, &error);
    if (code) fprintf(stderr, "%s\n", error.message);
    proa_document_close(document);
    proa_ocr_free(ocr);
    return code ? 1 : 0;
}
