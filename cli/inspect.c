/* proa inspect: prints one of the library's reports. */
#include "commands.h"
#include "print.h"

status inspect_command(const arguments *args) {
    bool wants_graph = args->graph || args->after || args->dot;
    if (wants_graph && args->json)
        return MISUSE("--json is for the summary, and does not go with --graph, --after or --dot");
    proa_report report = args->dot     ? PROA_REPORT_DOT
                         : wants_graph ? PROA_REPORT_GRAPH
                         : args->json  ? PROA_REPORT_JSON
                                       : PROA_REPORT_SUMMARY;
    proa_error error;
    char *text;
    if (proa_inspect(args->model, &args->options, report, args->after, &text, &error))
        return FAIL_WITH(error);
    print_report(text);
    return DONE;
}
