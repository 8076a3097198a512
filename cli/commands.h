/* The commands, each in a file of its name. */
#ifndef PROA_CLI_COMMANDS_H
#define PROA_CLI_COMMANDS_H

#include "arguments.h"

status ocr_command(const arguments *args);
status predict_command(const arguments *args);
status train_command(const arguments *args);
status run_command(const arguments *args);
status bench_command(const arguments *args);
status inspect_command(const arguments *args);
status check_command(const arguments *args);
status compile_command(const arguments *args);
status devices_command(const arguments *args);
status pull_command(const arguments *args);

#endif
