// kvmcore for C, and for any language that can call it. docs/c-api.md lists the options.
//
// A function that can fail returns an error, or null if it has succeeded, and sets its results only
// then. Any thread may call any function, but nothing may be freed while a call is using it.
#ifndef KVMCORE_H_
#define KVMCORE_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Of the library that is loaded, such as "0.2.0".
const char* kvmcore_version(void);

// Errors. Later releases may add codes.

typedef struct kvmcore_error kvmcore_error;

typedef enum kvmcore_code {
  KVMCORE_FAILED = 1,  // For any other cause.
  KVMCORE_CANCELLED = 2,
  KVMCORE_INVALID_ARGUMENT = 3,
  KVMCORE_TIMED_OUT = 4,
  KVMCORE_NOT_FOUND = 5,
  KVMCORE_PERMISSION_DENIED = 6,
  KVMCORE_EXHAUSTED = 7,  // Memory, room on a disk, descriptors or a stated limit.
  KVMCORE_DAMAGED = 8,    // A snapshot, an image or a store.
  KVMCORE_STOPPED = 9,    // The guest has stopped.
  // A move has failed after its hand-over, and the guest is paused. Take it back, or let it go.
  KVMCORE_HANDED_OVER = 10,
} kvmcore_code;

kvmcore_code kvmcore_error_code(const kvmcore_error* error);
// It names the thing, the cause and the cure, and lasts as long as the error.
const char* kvmcore_error_message(const kvmcore_error* error);
void kvmcore_error_free(kvmcore_error* error);  // Like each that frees, it takes null.

// Bytes for you to free. A zero follows them, so text is also a C string.
typedef struct kvmcore_bytes {
  char* data;
  size_t size;
} kvmcore_bytes;

void kvmcore_bytes_free(kvmcore_bytes* bytes);

// Options, by the names and with the values of vmm's flags. A call refuses any that it does not
// know, takes null for none, and keeps what it needs of them. Add to them from one thread only, and
// not during a call.

typedef struct kvmcore_options kvmcore_options;

// Bytes of your own, for a disk, for swap, or for a restore's memory. The functions are called on
// the library's threads, many at once, and return zero or an error number.
typedef struct kvmcore_storage {
  void* context;
  uint64_t size;  // Of a disk.
  int (*read)(void* context, uint64_t offset, void* bytes, size_t size);
  // The rest may be null, this one if nothing is to be written.
  int (*write)(void* context, uint64_t offset, const void* bytes, size_t size);
  int (*flush)(void* context);
  void (*release)(void* context);  // Called once, when no options and no machine have it any more.
  void* reserved[4];               // For later releases. Leave them null.
} kvmcore_storage;

kvmcore_error* kvmcore_options_new(kvmcore_options** options);
// `value` is null for one that takes none.
kvmcore_error* kvmcore_options_add(kvmcore_options* options, const char* name, const char* value);
// These two stand in for the path with which a value begins. `rest` is null, or what would follow
// that path, such as ",overlay". The descriptor is duplicated, and the struct is copied. If that
// fails, its `release` has been called.
kvmcore_error* kvmcore_options_add_fd(kvmcore_options* options, const char* name, int fd,
                                      const char* rest);
kvmcore_error* kvmcore_options_add_storage(kvmcore_options* options, const char* name,
                                           const kvmcore_storage* storage, const char* rest);
// Ends each call that has these options, now or later, with KVMCORE_CANCELLED. Any thread may.
void kvmcore_options_cancel(kvmcore_options* options);
void kvmcore_options_free(kvmcore_options* options);

// Machines. With the option "root", one is a sandbox. With "vmm", it runs in a confined process of
// its own, which ends if yours does.

typedef struct kvmcore_machine kvmcore_machine;

// Later releases may add reasons.
typedef enum kvmcore_end {
  KVMCORE_END_POWER_OFF = 1,
  KVMCORE_END_REBOOT = 2,  // Or a triple fault.
  KVMCORE_END_PANIC = 3,
  KVMCORE_END_STOPPED = 4,  // By you, or because the guest has moved.
} kvmcore_end;

// These four give machines that are running, and sandboxes that take commands at once.
kvmcore_error* kvmcore_machine_create(const kvmcore_options* options, kvmcore_machine** machine);
// Here and below, a snapshot that is only read is a directory, or a URL in a store.
kvmcore_error* kvmcore_machine_restore(const char* snapshot, const kvmcore_options* options,
                                       kvmcore_machine** machine);
// Fills in all `count` children, or none. They may outlive their parent.
kvmcore_error* kvmcore_machine_fork(kvmcore_machine* parent, size_t count,
                                    const kvmcore_options* options, kvmcore_machine** children);
// This and `migrate` are the two ends of a move, over a stream socket that stays yours to close.
kvmcore_error* kvmcore_machine_receive(int socket, const kvmcore_options* options,
                                       kvmcore_machine** machine);

kvmcore_error* kvmcore_machine_migrate(kvmcore_machine* machine, int socket,
                                       const kvmcore_options* options);
// Resumes a guest whose move failed after the hand-over. Make sure first that the target has ended.
kvmcore_error* kvmcore_machine_take_back(kvmcore_machine* machine);
kvmcore_error* kvmcore_machine_save(kvmcore_machine* machine, const char* directory,
                                    const kvmcore_options* options);

kvmcore_error* kvmcore_machine_pause(kvmcore_machine* machine);
kvmcore_error* kvmcore_machine_resume(kvmcore_machine* machine);
// Changes the memory limit or the hot-plugged memory.
kvmcore_error* kvmcore_machine_update(kvmcore_machine* machine, const kvmcore_options* options);
// Queues input for the console, and says how much fitted.
kvmcore_error* kvmcore_machine_send_input(kvmcore_machine* machine, const void* bytes, size_t size,
                                          size_t* taken);
// As JSON, with the keys of `vmm ctl stats --json`.
kvmcore_error* kvmcore_machine_counters(kvmcore_machine* machine, kvmcore_bytes* json);
// A line for each trouble since the last call that has not ended the run.
kvmcore_error* kvmcore_machine_take_warnings(kvmcore_machine* machine, kvmcore_bytes* lines);

kvmcore_error* kvmcore_machine_wait(kvmcore_machine* machine, const kvmcore_options* options,
                                    kvmcore_end* end);
// Ends the run as a power cut would, and with it the calls that wait for the guest.
void kvmcore_machine_stop(kvmcore_machine* machine);
// Stops it, and returns once its threads, descriptors, memory and process are gone.
void kvmcore_machine_free(kvmcore_machine* machine);

// Commands and files, for a machine that is a sandbox.

typedef struct kvmcore_result {
  int status;      // As a shell gives it: 128 plus the signal, if one ended the command.
  bool timed_out;  // And so was killed.
  kvmcore_bytes output;
  kvmcore_bytes errors;
  uint64_t reserved[2];  // For later releases.
} kvmcore_result;

// `arguments` ends with null. Free both streams of the result. Cancelling kills the command.
kvmcore_error* kvmcore_sandbox_exec(kvmcore_machine* sandbox, const char* const* arguments,
                                    const void* input, size_t input_size,
                                    const kvmcore_options* options, kvmcore_result* result);
kvmcore_error* kvmcore_sandbox_write_file(kvmcore_machine* sandbox, const char* path,
                                          const void* bytes, size_t size,
                                          const kvmcore_options* options);
kvmcore_error* kvmcore_sandbox_read_file(kvmcore_machine* sandbox, const char* path,
                                         const kvmcore_options* options, kvmcore_bytes* bytes);
// As `cp -r`. Whatever the guest sends, nothing is written outside `host_path`.
kvmcore_error* kvmcore_sandbox_copy_in(kvmcore_machine* sandbox, const char* host_path,
                                       const char* guest_path, const kvmcore_options* options);
kvmcore_error* kvmcore_sandbox_copy_out(kvmcore_machine* sandbox, const char* guest_path,
                                        const char* host_path, const kvmcore_options* options);

// Snapshots and stores. Each does what the `vmm snapshot` command of its name does.

kvmcore_error* kvmcore_snapshot_verify(const char* snapshot, const kvmcore_options* options);
kvmcore_error* kvmcore_snapshot_push(const char* snapshot, const char* url,
                                     const kvmcore_options* options);
kvmcore_error* kvmcore_snapshot_pull(const char* url, const char* directory,
                                     const kvmcore_options* options);
kvmcore_error* kvmcore_snapshot_remove(const char* url, const kvmcore_options* options);
// A line for each snapshot's name.
kvmcore_error* kvmcore_store_list(const char* url, const kvmcore_options* options,
                                  kvmcore_bytes* lines);
kvmcore_error* kvmcore_store_collect(const char* url, const kvmcore_options* options);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // KVMCORE_H_
