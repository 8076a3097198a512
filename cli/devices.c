/* proa devices: lists the devices and the engines. */
#include "commands.h"
#include "print.h"

status devices_command(const arguments *args) {
    proa_error error;
    char *text;
    if (proa_list_devices(args->json, &text, &error)) return FAIL_WITH(error);
    print_report(text);
    return DONE;
}
