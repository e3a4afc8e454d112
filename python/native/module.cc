// kvmcore._native, which is the C API as _native.pyi describes it. Paths and text are bytes.
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <vector>

#include "handle.h"

namespace kvmcore::python {
namespace {

namespace nb = nanobind;

using Handles = std::vector<std::unique_ptr<Handle>>;

void RaiseFailure(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const Failure& failure) {
  const nb::bytes message(failure.message.data(), failure.message.size());
  const nb::object error = nb::module_::import_("kvmcore._errors")
                               .attr("error_for")(static_cast<int>(failure.code), message);
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

std::unique_ptr<Handle> Create(const Options& options) {
  kvmcore_machine* machine = nullptr;
  WithoutTheGil([&] { return kvmcore_machine_create(options.get(), &machine); });
  return std::make_unique<Handle>(machine);
}

std::unique_ptr<Handle> Restore(const nb::bytes& snapshot, const Options& options) {
  const char* name = TextOf(snapshot);
  kvmcore_machine* machine = nullptr;
  WithoutTheGil([&] { return kvmcore_machine_restore(name, options.get(), &machine); });
  return std::make_unique<Handle>(machine);
}

void Push(const nb::bytes& snapshot, const nb::bytes& url, const Options& options) {
  const char* from = TextOf(snapshot);
  const char* to = TextOf(url);
  WithoutTheGil([&] { return kvmcore_snapshot_push(from, to, options.get()); });
}

Handles Fork(Handle& parent, uint16_t count, const Options& options) {
  std::vector<kvmcore_machine*> children(count);
  parent.Call(kvmcore_machine_fork, count, options.get(), children.data());
  Handles handles(count);
  for (size_t i = 0; i < count; ++i) handles[i] = std::make_unique<Handle>(children[i]);
  return handles;
}

void Save(Handle& machine, const nb::bytes& directory, const Options& options) {
  machine.Call(kvmcore_machine_save, TextOf(directory), options.get());
}

int Wait(Handle& machine, const Options& options) {
  kvmcore_end end = KVMCORE_END_STOPPED;
  machine.Call(kvmcore_machine_wait, options.get(), &end);
  return end;
}

size_t SendInput(Handle& machine, const nb::bytes& input) {
  size_t taken = 0;
  machine.Call(kvmcore_machine_send_input, input.data(), input.size(), &taken);
  return taken;
}

template <auto kFunction>
nb::bytes BytesFrom(Handle& machine) {
  kvmcore_bytes bytes = {};
  machine.Call(kFunction, &bytes);
  return TakeBytes(bytes);
}

nb::tuple Execute(Handle& sandbox, const std::vector<nb::bytes>& command, const nb::bytes& input,
                  const Options& options) {
  std::vector<const char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), TextOf);
  kvmcore_result result = {};
  sandbox.Call(kvmcore_sandbox_exec, arguments.data(), input.data(), input.size(), options.get(),
               &result);
  return nb::make_tuple(result.status, result.timed_out, TakeBytes(result.output),
                        TakeBytes(result.errors));
}

void WriteFile(Handle& sandbox, const nb::bytes& path, const nb::bytes& data,
               const Options& options) {
  sandbox.Call(kvmcore_sandbox_write_file, TextOf(path), data.data(), data.size(), options.get());
}

nb::bytes ReadFile(Handle& sandbox, const nb::bytes& path, const Options& options) {
  kvmcore_bytes bytes = {};
  sandbox.Call(kvmcore_sandbox_read_file, TextOf(path), options.get(), &bytes);
  return TakeBytes(bytes);
}

template <auto kFunction>
void Copy(Handle& sandbox, const nb::bytes& source, const nb::bytes& target,
          const Options& options) {
  sandbox.Call(kFunction, TextOf(source), TextOf(target), options.get());
}

void Define(nb::module_& module) {
  nb::set_leak_warnings(false);  // A daemon thread may still have a machine at exit.
  nb::register_exception_translator(RaiseFailure);
  module.def("version", kvmcore_version);
  module.def("create", Create);
  module.def("restore", Restore);
  module.def("push", Push);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("add", &Options::Add)
      .def("add_descriptor", &Options::AddDescriptor)
      .def("cancel", &Options::Cancel);

  nb::class_<Handle>(module, "Handle")
      .def("fork", Fork)
      .def("save", Save)
      .def("pause", [](Handle& machine) { machine.Call(kvmcore_machine_pause); })
      .def("resume", [](Handle& machine) { machine.Call(kvmcore_machine_resume); })
      .def("update",
           [](Handle& machine, const Options& options) {
             machine.Call(kvmcore_machine_update, options.get());
           })
      .def("send_input", SendInput)
      .def("counters", BytesFrom<kvmcore_machine_counters>)
      .def("take_warnings", BytesFrom<kvmcore_machine_take_warnings>)
      .def("wait", Wait)
      .def("close", &Handle::Close)
      .def("exec", Execute)
      .def("write_file", WriteFile)
      .def("read_file", ReadFile)
      .def("copy_in", Copy<kvmcore_sandbox_copy_in>)
      .def("copy_out", Copy<kvmcore_sandbox_copy_out>);
}

}  // namespace
}  // namespace kvmcore::python

NB_MODULE(_native, module) { kvmcore::python::Define(module); }  // NOLINT
