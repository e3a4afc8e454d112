// Starts a sandbox from an image, forks it, and has the child print a file of its parent's.
//   cc sandbox.c $(pkg-config --cflags --libs kvmcore-c) -o sandbox && ./sandbox IMAGE
#include <kvmcore.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kvmcore_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", kvmcore_error_message(error));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  kvmcore_options* options = NULL;
  check(kvmcore_options_new(&options));
  check(kvmcore_options_add(options, "root", argv[1]));
  check(kvmcore_options_add(options, "memory", "256M"));

  kvmcore_machine* parent = NULL;
  kvmcore_machine* child = NULL;
  check(kvmcore_machine_create(options, &parent));
  check(kvmcore_sandbox_write_file(parent, "/greeting", "hello\n", 6, NULL));
  check(kvmcore_machine_fork(parent, 1, NULL, &child));

  const char* const command[] = {"cat", "/greeting", NULL};
  kvmcore_result result;
  check(kvmcore_sandbox_exec(child, command, NULL, 0, NULL, &result));
  fputs(result.output.data, stdout);

  kvmcore_bytes_free(&result.output);
  kvmcore_bytes_free(&result.errors);
  kvmcore_machine_free(child);
  kvmcore_machine_free(parent);
  kvmcore_options_free(options);
  return result.status;
}
